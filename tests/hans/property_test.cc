// The codec against the reference, over shapes, data, budgets and alignments.
#include <gtest/gtest.h>

#include "core/portable.h"
#include "hans/check.h"

namespace tegula::testing {
namespace {

constexpr DType kDTypes[] = {DType::kBF16, DType::kF16, DType::kF32};

Symbols DrawKind(Random& random) { return static_cast<Symbols>(Draw(random, 0, kSymbolKinds - 1)); }

// Small counts tie often, and large ones are closer than floats can tell apart.
std::vector<int32_t> DrawPdf(Random& random) {
  const int64_t base = Pick(random, std::array<int64_t, 3>{0, 1 << 25, hans::kMaxElements - 3});
  std::vector<int32_t> pdf(hans::kSymbols);
  for (int32_t& count : pdf) count = static_cast<int32_t>(base + Draw(random, 0, 3));
  return pdf;
}

void CheckRandomCase(int64_t count, Random& random) {
  const DType dtype = Pick(random, kDTypes);
  const HostTensor input = MakeElements(dtype, count, DrawKind(random), random);
  const hans::Options options{.count_pdf = Draw(random, 0, 2) != 0,
                              .reshuff = Draw(random, 0, 3) == 0,
                              .max_cores = Pick(random, std::array{1, 2, 3, 48})};
  const std::vector<int32_t> pdf =
      Draw(random, 0, 1) == 0
          ? DrawPdf(random)
          : Expected(MakeElements(dtype, 999, DrawKind(random), random), {}).pdf;
  const int64_t safe_fixed = hans::SafeSizes(count, dtype, options).fixed;
  const int64_t fixed_bytes = Draw(random, 0, 2) == 0 || options.reshuff
                                  ? safe_fixed + Draw(random, 0, 99)
                                  : Draw(random, hans::kHeaderBytes, safe_fixed);
  Coded expected = Expected(input, options, fixed_bytes, pdf);

  // Safe sizes let the CPU code in one pass; with just enough it must measure first.
  const int64_t safe_var = hans::SafeSizes(count, dtype, options, fixed_bytes).var;
  ASSERT_LE(std::ssize(expected.var), safe_var);
  if (Draw(random, 0, 2) != 0) {
    expected.var.resize(safe_var, kUntouched);
  } else if (options.reshuff) {
    expected.fixed.resize(hans::UsedBytes(expected.fixed).fixed);
  }
  ExpectCodes(input, options, expected, Draw(random, 0, 1) * Draw(random, 1, 17));
}

TEST(HansSmoke, CodesEachElementSizeWithASpillAndAShortGroup) {
  Random random(1);
  for (const DType dtype : {DType::kBF16, DType::kF32}) {
    const HostTensor input = MakeElements(dtype, 70'001, Symbols::kAnyWidth, random);
    ExpectCodes(input, {}, Expected(input, {}, 49'999));
  }
}

TEST(Hans, CodesEveryCountAroundTheEdgesOfGroupsTilesAndCores) {
  Random random(2);
  for (const int64_t edge : {2, 64, 128, 4096, 4160, 8192, 32768, 65536}) {
    for (const int64_t count : {edge - 1, edge, edge + 1}) CheckRandomCase(count, random);
  }
}

TEST(Hans, MatchesTheReferenceOnRandomCases) {
  Random random(3);
  for (int i = 0; i < 60 && !HasFailure(); ++i) CheckRandomCase(Draw(random, 1, 150'000), random);
}

TEST(Hans, CarriesHeldBitsAlongALongStreamOfEveryKind) {
  Random random(4);
  for (int kind = 0; kind < kSymbolKinds; ++kind) {
    const HostTensor input =
        MakeElements(DType::kBF16, 300'000, static_cast<Symbols>(kind), random);
    const hans::Options options{.max_cores = 1};
    ExpectCodes(input, options, Expected(input, options));
  }
}

TEST(Hans, CodesTheLargestCoreCount) {
  Random random(5);
  const HostTensor input = MakeElements(DType::kF16, 56 * 32768 + 55 * 64, Symbols::kBell, random);
  const hans::Options options{.max_cores = hans::kMaxCores};
  ExpectCodes(input, options, Expected(input, options, 1'234'567));
}

TEST(Hans, StopsAtTheSameTileAsTheReferenceForEveryCapacityNearOne) {
  Random random(6);
  const HostTensor input = MakeElements(DType::kBF16, 3 * 4096, Symbols::kRandom, random);
  for (const int64_t rows : {0, 2, 3, 68}) {
    for (const int64_t slack : {-1, 0}) {
      ExpectCodes(input, {}, Expected(input, {}, 512 + 8448 + 128 * rows + slack));
    }
  }
}

TEST(Hans, ReadsAnInputOfAnyStridesInRowMajorOrder) {
  Random random(7);
  for (int i = 0; i < 12; ++i) {
    const Dims shape{Draw(random, 1, 9), Draw(random, 1, 40), Draw(random, 1, 70)};
    HostTensor input = HostTensor::Strided(Pick(random, kDTypes), shape, random);
    Fill(input, "normal", random);
    ExpectCodes(input, {}, Expected(input, {}));
  }
}

TEST(Hans, ReadsAMisalignedInput) {
  Random random(8);
  for (const DType dtype : kDTypes) {
    HostTensor input = MakeElements(dtype, 9000, Symbols::kBell, random);
    input.origin = Draw(random, 1, 3);
    input.storage.insert(input.storage.begin(), input.origin, kUntouched);
    ExpectCodes(input, {}, Expected(input, {}));
  }
}

// Ascend's encoder loses data here, as its bound on the size of the streams is too low.
TEST(Hans, LosesNothingOfRandomBitsUnderReshuff) {
  Random random(9);
  const HostTensor input = MakeElements(DType::kBF16, 2 * 258'048, Symbols::kRandom, random);
  const hans::Options options{.reshuff = true, .max_cores = 2};
  const Coded expected = Expected(input, options);
  EXPECT_TRUE(expected.var.empty());
  ExpectCodes(input, options, expected);
}

TEST(Hans, SafeSizesAreJustWhatTheWidestDataTakes) {
  Random random(10);
  for (int i = 0; i < 40; ++i) {
    const int64_t count = Draw(random, 1, 140'000);
    const HostTensor input = HostTensor::Dense(DType::kF32, {count});
    std::vector<int32_t> pdf(hans::kSymbols, 1);
    pdf[static_cast<int>(input.storage[3])] = 0;  // The input is constant, and ranks last.
    hans::Options options{.count_pdf = false, .max_cores = Draw(random, 1, 4)};

    const hans::Sizes roomy = hans::SafeSizes(count, DType::kF32, options);
    EXPECT_EQ(roomy.mantissa, 3 * RoundUp(count, 64));
    EXPECT_EQ(roomy.var, 0);
    EXPECT_TRUE(Expected(input, options, roomy.fixed, pdf).var.empty());
    const int64_t budget = Draw(random, hans::kHeaderBytes, roomy.fixed);
    EXPECT_EQ(hans::SafeSizes(count, DType::kF32, options, budget).var,
              std::ssize(Expected(input, options, budget, pdf).var));
    options.reshuff = true;
    EXPECT_EQ(hans::SafeSizes(count, DType::kF32, options).fixed,
              hans::UsedBytes(Expected(input, options, 2 * roomy.fixed, pdf).fixed).fixed);
  }
}

TEST(Hans, EncodeToFitAsksForAFixedThatIsJustLargeEnough) {
  Random random(11);
  const HostTensor input = MakeElements(DType::kBF16, 100'000, Symbols::kDrifting, random);
  for (const bool reshuff : {false, true}) {
    std::optional<DeviceBuffer> fixed;
    const DeviceCoded coded(BlankBuffers({.mantissa = 100'032}));
    EncodeOnDevice(input, coded.buffers(), {.reshuff = reshuff}, {},
                   {.fixed = [&](int64_t bytes) { return fixed.emplace(bytes).span(); }});
    Coded actual = coded.Read();
    actual.fixed = fixed.value().Read();
    const int64_t size = std::ssize(actual.fixed);
    ExpectSameBuffers(actual, Expected(input, {.reshuff = reshuff}, size));
    if (reshuff) {
      EXPECT_EQ(hans::UsedBytes(actual.fixed).fixed, size);
    } else {
      EXPECT_FALSE(Expected(input, {}, size - 3).var.empty());
    }
  }
}

TEST(Hans, EncodeToFitAsksForJustTheVarThatSpills) {
  Random random(12);
  const HostTensor input = MakeElements(DType::kBF16, 100'000, Symbols::kBell, random);
  std::optional<DeviceBuffer> var;
  const DeviceCoded coded(BlankBuffers({.mantissa = 100'032, .fixed = 50'000}));
  EncodeOnDevice(input, coded.buffers(), {}, {},
                 {.var = [&](int64_t bytes) { return var.emplace(bytes).span(); }});
  Coded actual = coded.Read();
  actual.var = var.value().Read();
  ExpectSameBuffers(actual, Expected(input, {}, 50'000));
}

TEST(Hans, CodesWithAndCopiesAPdfThatLiesElsewhere) {
  Random random(13);
  const std::vector<int32_t> pdf = DrawPdf(random);
  const DeviceCoded source(Coded{pdf});
  const hans::Options options{.copy_pdf_from = source.buffers().pdf};
  const HostTensor input = MakeElements(DType::kF16, 5000, Symbols::kBell, random);
  ExpectCodes(input, options, Expected(input, {.count_pdf = false}, {}, pdf));

  const DeviceCoded empty(BlankBuffers({}));
  EncodeOnDevice(HostTensor::Dense(DType::kF16, {0}), empty.buffers(), options);
  EXPECT_EQ(empty.Read().pdf, pdf);
}

TEST(Hans, WritesOnlyAPdfOfZerosForAnEmptyTensor) {
  EXPECT_EQ(hans::SafeSizes(0, DType::kF16), hans::Sizes());
  Coded expected = BlankBuffers({0, 600, 64});
  const DeviceCoded coded(expected);
  EXPECT_EQ(EncodeOnDevice(HostTensor::Dense(DType::kF16, {3, 0}), coded.buffers(), {}),
            hans::Sizes());
  expected.pdf.assign(hans::kSymbols, 0);
  ExpectSameBuffers(coded.Read(), expected);
  EXPECT_TRUE(DecodeOnDevice(coded.buffers(), DType::kF16, 0, false).empty());
}

}  // namespace
}  // namespace tegula::testing

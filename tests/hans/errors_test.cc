// Wrong arguments, buffers that are too small, and damaged streams.
#include <gmock/gmock.h>

#include <cstring>

#include "core/message.h"
#include "hans/check.h"

namespace tegula::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

// Encoding into these buffers fails with `text` on every route, and writes nothing.
void ExpectRefused(const HostTensor& input, const hans::Options& options, const Coded& before,
                   const std::string& text) {
  const DeviceCoded coded(before);
  ForEachRoute([&](std::string_view route) {
    EXPECT_THAT([&] { EncodeOnDevice(input, coded.buffers(), options, route); },
                ThrowsMessage<InvalidArgument>(HasSubstr(text)));
  });
  ExpectSameBuffers(coded.Read(), before);
}

// Ascend's encoder accepts this call, and writes past the end of var.
TEST(HansErrors, ASmallVarIsRefusedWithTheSizeNeeded) {
  Random random(1);
  constexpr int64_t kCount = 1 << 19;
  constexpr int64_t kAscendBound = kCount + kCount / 64 + 8448 + 512;
  const HostTensor input = MakeElements(DType::kBF16, kCount, Symbols::kRandom, random);
  const int64_t needed = std::ssize(Expected(input, {.max_cores = 1}, kAscendBound).var);
  ASSERT_GT(needed, 0);
  ExpectRefused(input, {.max_cores = 1}, BlankBuffers({kCount, kAscendBound, needed - 1}),
                Concat("var has ", needed - 1, " bytes, but this data needs ", needed));
}

TEST(HansErrors, ASmallFixedUnderReshuffIsRefusedWithTheSizeNeeded) {
  Random random(2);
  const HostTensor input = MakeElements(DType::kBF16, 65536, Symbols::kBell, random);
  const int64_t needed = hans::UsedBytes(Expected(input, {.reshuff = true}).fixed).fixed;
  for (const int64_t given : {int64_t{0}, needed - 1}) {
    ExpectRefused(input, {.reshuff = true}, BlankBuffers({65536, given, 65536}),
                  Concat("fixed has ", given, " bytes, but this data needs ", needed));
  }
}

TEST(HansErrors, WrongSizesOptionsAndCountsAreRefused) {
  const HostTensor input = HostTensor::Dense(DType::kF32, {100});
  Coded coded = BlankBuffers({384, 9999, 128});
  ExpectRefused(input, {}, BlankBuffers({300, 9999, 128}), "100 elements of float32 take 384");
  ExpectRefused(input, {}, BlankBuffers({384, 511, 128}), "pass 512 or more");
  ExpectRefused(input, {.max_cores = 0}, coded, "max_cores is 0; pass from 1 to 56");
  ExpectRefused(input, {.max_cores = 57}, coded, "max_cores is 57");
  ExpectRefused(HostTensor::Dense(DType::kI16, {100}), {}, coded, "the dtype is int16");
  for (const int32_t count : {-1, 0x7F800001}) {
    coded.pdf.assign(hans::kSymbols, 0);
    coded.pdf[9] = count;
    ExpectRefused(input, {.count_pdf = false}, coded, Concat("pdf[9] is ", count));
  }
  coded.pdf.resize(255);
  ExpectRefused(input, {}, coded, "pdf has 255 counts; pass 256");
  EXPECT_THAT([] { hans::SafeSizes(hans::kMaxElements + 1, DType::kF16); },
              ThrowsMessage<InvalidArgument>(HasSubstr("code it in parts")));
}

TEST(HansErrors, OverlapsAShortWorkspaceAndAnUnknownRouteAreRefused) {
  const HostTensor input = HostTensor::Dense(DType::kF16, {64});
  const DeviceCoded coded(Expected(input, {}));
  hans::Buffers buffers = coded.buffers();
  const DeviceBuffer output(128);
  const TestContext small(1);
  EXPECT_THAT(
      [&] {
        hans::Decode(buffers, {output.data(), DType::kF16, {64}}, false, small.context);
      },
      ThrowsMessage<InvalidArgument>(HasSubstr("the workspace has 1 bytes")));
  EXPECT_THAT(
      [&] {
        hans::Decode(buffers, {buffers.fixed.data(), DType::kF16, {64}});
      },
      ThrowsMessage<InvalidArgument>(HasSubstr("the output overlaps fixed")));
  EXPECT_THAT([&] { EncodeOnDevice(input, buffers, {}, "scenic"); },
              ThrowsMessage<InvalidArgument>(HasSubstr("use one of by_segment")));
  buffers.var = buffers.fixed.last(64);
  EXPECT_THAT([&] { EncodeOnDevice(input, buffers, {}); },
              ThrowsMessage<InvalidArgument>(HasSubstr("var overlaps fixed")));
}

// Two cores. The first spills, and the second ends in a tile of 5 groups.
class HansDamage : public ::testing::Test {
 protected:
  static constexpr int64_t kCount = 2 * (32768 + 5 * 64);
  static constexpr int64_t kShare = 20'001;

  HansDamage() {
    Random random(3);
    HostTensor input = MakeElements(DType::kBF16, kCount, Symbols::kAnyWidth, random);
    for (int64_t i = kCount / 2; i < kCount; ++i) input.storage[2 * i + 1] &= std::byte{3};
    intact_ = Expected(input, {}, hans::kHeaderBytes + 2 * kShare);
  }

  static uint32_t Word(const Coded& coded, int64_t index) {
    uint32_t word = 0;
    std::memcpy(&word, &coded.fixed[4 * index], sizeof word);
    return word;
  }

  template <class T>
  Coded With(int64_t offset, T value) const {
    Coded coded = intact_;
    std::memcpy(&coded.fixed[offset], &value, sizeof value);
    return coded;
  }

  Coded WithWord(int64_t index, uint32_t value) const { return With(4 * index, value); }

  int64_t Trailer(int core) const {
    return hans::kHeaderBytes + core * kShare + Word(intact_, 8 + core) - 8448;
  }

  static void ExpectCorrupt(const Coded& damaged, const std::string& text, bool reshuff = false) {
    const DeviceCoded coded(damaged);
    ForEachRoute([&](std::string_view route) {
      EXPECT_THAT([&] { DecodeOnDevice(coded.buffers(), DType::kBF16, kCount, reshuff, route); },
                  ThrowsMessage<CorruptData>(HasSubstr(text)));
    });
  }

  Coded intact_;
};

TEST_F(HansDamage, InTheSizesOfTheBuffersIsFound) {
  ASSERT_GT(Word(intact_, 64), 0U);
  ASSERT_EQ(Word(intact_, 65), 0U);
  const auto resized = [&](auto buffer, size_t size) {
    Coded coded = intact_;
    (coded.*buffer).resize(size);
    return coded;
  };
  ExpectCorrupt(resized(&Coded::pdf, 255), "pdf has 255 counts");
  ExpectCorrupt(resized(&Coded::mantissa, kCount - 1), "mantissa has");
  ExpectCorrupt(resized(&Coded::var, intact_.var.size() - 1), "pass all of var");
  ExpectCorrupt(resized(&Coded::fixed, 511), "pass all of fixed");
  ExpectCorrupt(resized(&Coded::fixed, 512 + 2 * Word(intact_, 8) - 1), "pass all of fixed");
  ExpectCorrupt(resized(&Coded::fixed, hans::UsedBytes(intact_.fixed).fixed - 1),
                "pass all of fixed", true);
  ExpectCorrupt(intact_, "pass the reshuff", true);
}

TEST_F(HansDamage, InThePdfIsFound) {
  intact_.pdf[200] = -5;
  ExpectCorrupt(intact_, "pdf[200] is -5");
}

TEST_F(HansDamage, InTheHeaderIsFound) {
  ExpectCorrupt(WithWord(0, 12138), "no HANS header");
  ExpectCorrupt(With(0, std::array<uint32_t, 2>{0, 0}), "no HANS header");
  ExpectCorrupt(With(0, std::array<uint32_t, 2>{57 * 12138, 57}), "no HANS header");
  ExpectCorrupt(WithWord(2, 7), "the header is for 448 elements");
  for (const int word : {3, 4, 5, 7, 10, 63, 66, 119, 127}) {
    ExpectCorrupt(WithWord(word, Word(intact_, word) + 1), "totals that do not add up");
  }
  for (const uint32_t spill : {1U, 64U, 33088U + 4096, 0xFFFFF140U}) {
    ExpectCorrupt(WithWord(64, spill), "core 0 spills");
  }
  for (const uint32_t bytes : {0U, 8320U, 8449U, 0xFFFFFF80U})
    ExpectCorrupt(WithWord(9, bytes), "stream 1 has");
}

TEST_F(HansDamage, InATrailerIsFound) {
  const int64_t bits = Trailer(1) + 8192;
  for (const int32_t count : {-1, 0, 17}) ExpectCorrupt(With(bits + 4 * 63, count), "trailer");
  Coded coded = With(bits, 3);
  coded.fixed[Trailer(1) + 127] = std::byte{1};
  ExpectCorrupt(coded, "stream 1 has an impossible trailer");
}

TEST_F(HansDamage, InTheRowsIsFound) {
  const int64_t last_widths = Trailer(1) - 128;
  for (const uint16_t width : {0, 9, 0x101}) {
    ExpectCorrupt(With(last_widths + 2 * 4, width), "stream 1 has a width out of range");
    ExpectCorrupt(With(hans::kHeaderBytes + 2 * 63, width), "stream 0 has a width out of range");
  }
  ExpectCorrupt(With(last_widths + 2 * 5, uint16_t{1}), "stream 1 has a width out of range");
  const auto first_width = static_cast<uint16_t>(intact_.fixed[hans::kHeaderBytes]);
  ExpectCorrupt(With<uint16_t>(hans::kHeaderBytes, first_width % 8 + 1), "stream 0 has rows");

  // A row less than the tiles need, and a row more.
  const auto start = intact_.fixed.begin() + hans::kHeaderBytes + kShare;
  Coded coded = WithWord(9, Word(intact_, 9) - 128);
  std::copy_n(start + 128, Word(coded, 9), &coded.fixed[hans::kHeaderBytes + kShare]);
  ExpectCorrupt(coded, "stream 1 has rows");
  coded = WithWord(9, Word(intact_, 9) + 128);
  std::copy_n(start, Word(intact_, 9), &coded.fixed[hans::kHeaderBytes + kShare + 128]);
  ExpectCorrupt(coded, "stream 1 has rows");
}

TEST_F(HansDamage, AnywhereGivesTheReferencesVerdictAndValues) {
  Random random(4);
  int refused = 0;
  constexpr int kCases = 60;
  for (int i = 0; i < kCases; ++i) {
    const int64_t trailer = Trailer(i % 2);
    const int64_t offset = Pick(
        random, std::array{Draw(random, 512, trailer + 8447), trailer - 2 * Draw(random, 1, 64),
                           trailer + 8192 + 4 * Draw(random, 0, 63)});
    const Coded damaged = With(offset, intact_.fixed[offset] ^ std::byte(1 << Draw(random, 0, 2)));
    Bytes expected(2 * kCount);
    if (!ReferenceDecode(damaged, 2, false, expected)) {
      ++refused;
      ExpectCorrupt(damaged, "stream");
      continue;
    }
    const DeviceCoded coded(damaged);
    ForEachRoute([&](std::string_view route) {
      EXPECT_TRUE(DecodeOnDevice(coded.buffers(), DType::kBF16, kCount, false, route) == expected);
    });
  }
  EXPECT_GT(refused, 0);
  EXPECT_LT(refused, kCases);
}

// No encoder here makes these, but the format allows them: more cores than 32768 elements each
// would give, and streams that stop although there was room.
TEST(Hans, DecodesSmallCoresThatStopEarly) {
  Random random(5);
  const HostTensor part = MakeElements(DType::kBF16, 2 * 4096, Symbols::kBell, random);
  const Coded one = Expected(part, {}, 512 + 8448 + 256);
  ASSERT_EQ(one.var.size(), 4096U);
  constexpr uint32_t kStream = 8448 + 128;
  std::array<uint32_t, 128> header{2 * 12138, 2, 256, 128, 128, 0, 0, 0, kStream, kStream};
  header[64] = header[65] = 4096;
  const auto twice = [](Bytes bytes) {
    const Bytes copy = bytes;
    bytes.insert(bytes.end(), copy.begin(), copy.end());
    return bytes;
  };
  Coded two{one.pdf, twice(one.mantissa), Bytes(512 + 2 * 50'000), twice(one.var)};
  std::memcpy(two.fixed.data(), header.data(), 512);
  for (const int offset : {512, 50'512}) std::memcpy(&two.fixed[offset], &one.fixed[512], kStream);
  const DeviceCoded coded(two);
  ForEachRoute([&](std::string_view route) {
    EXPECT_TRUE(DecodeOnDevice(coded.buffers(), DType::kBF16, 4 * 4096, false, route) ==
                twice(part.storage));
  });
}

}  // namespace
}  // namespace tegula::testing

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "core/message.h"
#include "frame/check.h"

namespace tegula::testing {
namespace {

using ::testing::HasSubstr;
using enum DType;

Bytes FrameOf(DType dtype, int64_t count, std::string_view fill) {
  Random random(9);
  return CompressOn(Device::kCpu, MakeTensor(dtype, {count}, fill, random));
}

void Flip(Bytes& frame, size_t bit) { frame[bit / 8] ^= std::byte{1} << bit % 8; }

std::vector<plain::Block> BlocksOf(const Bytes& frame) {
  return plain::Decode(frame).value_or(plain::Tensor{}).blocks;
}

TEST(FrameDamage, EverySingleBitFlipIsRefused) {
  const std::pair<Bytes, plain::Kind> frames[] = {
      {FrameOf(kBF16, 5, "weights"), plain::kRaw},
      {FrameOf(kF64, 100, "constant"), plain::kConstant},
      {FrameOf(kBF16, 128, "few levels"), plain::kSparse},
      {FrameOf(kF8E4M3, 192, "only zeros"), plain::kDense}};
  for (auto [frame, kind] : frames) {
    ASSERT_EQ(BlocksOf(frame).at(0).kind, kind);
    for (size_t bit = 0; bit < 8 * frame.size(); ++bit) {
      Flip(frame, bit);
      ASSERT_NE(RefusalOf(frame), "") << "bit " << bit << " of a frame of kind " << kind;
      Flip(frame, bit);
    }
  }
}

TEST(FrameDamage, AFlipInAnEntryIsNotUndoneByOneInItsChecksum) {
  const Bytes frame = FrameOf(kF32, 4, "weights");
  const size_t entry = 8 * (BlocksOf(frame).at(0).begin - 16);
  for (size_t bit = entry; bit < entry + 64; ++bit) {
    Bytes changed = frame;
    Flip(changed, bit);
    Flip(changed, bit + 64);
    EXPECT_NE(RefusalOf(changed), "") << "bit " << bit - entry;
  }
}

TEST(FrameDamage, BlocksAreRefusedBehindAnotherHeader) {
  constexpr int kHeaderBytes = 48;
  Random random(12);
  const Bytes frame = CompressOn(Device::kCpu, MakeTensor(kF32, {32, 16}, "weights", random));
  for (const HostTensor& other :
       {HostTensor::Dense(kI32, {32, 16}), HostTensor::Dense(kF32, {16, 32})}) {
    Bytes spliced = frame;
    std::copy_n(CompressOn(Device::kCpu, other).begin(), kHeaderBytes, spliced.begin());
    EXPECT_THAT(RefusalOf(spliced), HasSubstr("block 0 of 1 fails its checksum"));
  }
}

TEST(FrameDamage, EveryOtherLengthIsRefused) {
  const Bytes frame = FrameOf(kBF16, 300, "weights");
  for (size_t size = 0; size < frame.size() + 20; ++size) {
    Bytes changed = frame;
    changed.resize(size);
    if (size < frame.size()) {
      EXPECT_THAT(RefusalOf(changed), HasSubstr(Concat("ends early, after ", size, " bytes")));
    } else if (size > frame.size()) {
      EXPECT_THAT(RefusalOf(changed), HasSubstr("pass exactly what compress returned"));
    }
  }
}

TEST(FrameDamage, NamesTheFirstDamagedBlock) {
  Bytes frame = FrameOf(kF64, 20 * 4096, "weights");
  const auto blocks = BlocksOf(frame);
  for (const int block : {7, 8, 19}) Flip(frame, 8 * blocks.at(block).end - 1000);
  ForEachVariant([&] {
    EXPECT_EQ(
        RefusalOf(frame),
        "decompress: block 7 of 20 fails its checksum; the frame is damaged, so copy it again");
  });
}

TEST(FrameDamage, SkippingChecksumsLetsAFlippedMantissaThrough) {
  Bytes frame = FrameOf(kBF16, 1000, "weights");
  Bytes expected = DecompressOnTestDevice(frame);
  Flip(frame, 8 * (BlocksOf(frame).at(0).begin + 64));
  Flip(expected, 0);
  EXPECT_TRUE(DecompressOnTestDevice(frame, 0, Checksums::kSkip) == expected);
}

// Edits behind fresh checksums reach every check of the payload.
void CheckForgeries(int trials, int64_t most_values) {
  Random random(10);
  int accepted = 0;
  for (int trial = 0; trial < trials; ++trial) {
    const DType dtype = Pick(random, std::array{kF8E5M2, kBF16, kF16, kF32, kF64});
    const auto fill = Pick(random, std::array{"outliers", "pruned", "relu", "unsampled"});
    Bytes frame =
        CompressOn(Device::kCpu, MakeTensor(dtype, {Draw(random, 400, most_values)}, fill, random));
    const int64_t bits = 8 * std::ssize(frame);
    const int64_t payload = 8 * static_cast<int64_t>(BlocksOf(frame).at(0).begin);
    const std::pair<int64_t, int64_t> zones[] = {
        {0, payload}, {payload, payload + 256}, {payload, bits}, {bits - bits / 10, bits}};
    const auto [begin, end] = Pick(random, zones);
    const int64_t bit = Draw(random, begin, end - 2);
    Flip(frame, bit);
    if (trial % 2 == 0) Flip(frame, bit + 1);  // Often moves a tail's end, and keeps their number.
    plain::Reseal(frame);

    SCOPED_TRACE(Concat("trial ", trial, ": ", NameOf(dtype), " ", fill, ", bit ", bit - payload));
    const auto expected = plain::Decode(frame);
    accepted += expected.has_value();
    ForEachVariant([&] {
      if (expected) {
        EXPECT_TRUE(DecompressOnTestDevice(frame) == expected->elements);
      } else {
        EXPECT_NE(RefusalOf(frame), "");
      }
    });
  }
  EXPECT_GT(accepted, trials / 10);
  EXPECT_LT(accepted, trials * 9 / 10);
}

TEST(FrameDamageSmoke, SomeForgeriesGetThePlainDecodersVerdict) { CheckForgeries(30, 5000); }

TEST(FrameDamage, ForgeriesGetThePlainDecodersVerdict) { CheckForgeries(800, 2500); }

}  // namespace
}  // namespace tegula::testing

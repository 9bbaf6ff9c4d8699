#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "frame/check.h"
#include "tegula/error.h"

namespace tegula::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using enum DType;

constexpr int64_t kBlockBytes = 32768;

Bytes RangeOf(const Bytes& frame, int64_t first, int64_t count) {
  const FrameReader reader(frame);
  const DType dtype = reader.info().dtype;
  const DeviceBuffer workspace(reader.WorkspaceBytes(Device::kCpu));
  Bytes out(count * SizeOf(dtype));
  reader.DecompressRange(first, {out.data(), dtype, {count}}, {.workspace = workspace.span()});
  return out;
}

Bytes SliceOf(const HostTensor& tensor, int64_t first, int64_t count) {
  const auto begin = tensor.storage.begin() + first * SizeOf(tensor.dtype);
  return {begin, begin + count * SizeOf(tensor.dtype)};
}

TEST(FrameRange, GivesTheElementsBetweenAnyTwoEdges) {
  Random random(13);
  for (const DType dtype : {kF8E4M3, kBF16, kF32, kF64}) {
    for (const std::string_view fill : {"random bits", "constant", "outliers", "pruned"}) {
      const int64_t block = kBlockBytes / SizeOf(dtype);
      const int64_t total = (dtype == kF64 ? 20 : 2) * block + 77;
      const HostTensor tensor = MakeTensor(dtype, {total}, fill, random);
      const Bytes frame = CompressOn(Device::kCpu, tensor);
      const int64_t edges[] = {0, 5, block - 1, block, block + 1, 2 * block, total - 1, total};
      for (const int64_t first : edges) {
        for (const int64_t end : edges) {
          if (end < first) continue;
          EXPECT_TRUE(RangeOf(frame, first, end - first) == SliceOf(tensor, first, end - first))
              << NameOf(dtype) << " " << fill << " from " << first << " to " << end;
        }
      }
    }
  }
}

TEST(FrameRange, DependsOnlyOnTheBlocksThatHoldIt) {
  constexpr int64_t kBlock = kBlockBytes / 4;
  Random random(14);
  const HostTensor tensor = MakeTensor(kF32, {6, kBlock}, "weights", random);
  Bytes frame = CompressOn(Device::kCpu, tensor);
  const auto blocks = plain::Decode(frame).value_or(plain::Tensor{}).blocks;
  const auto entry = [&](uint64_t n) { return blocks.at(0).begin - 16 * (blocks.size() - n); };
  const auto wipe = [&](uint64_t begin, uint64_t end) {
    std::fill(frame.data() + begin, frame.data() + end, std::byte{0xFF});
  };
  // All that is left of the blocks is where block 1 ends, and blocks 2 and 3.
  wipe(entry(0), entry(1));
  wipe(entry(1) + 8, entry(2));
  wipe(entry(4), blocks.at(2).begin);
  wipe(blocks.at(3).end, frame.size());

  EXPECT_TRUE(RangeOf(frame, 2 * kBlock, 2 * kBlock) == SliceOf(tensor, 2 * kBlock, 2 * kBlock));
  EXPECT_TRUE(RangeOf(frame, 3 * kBlock - 1, 2) == SliceOf(tensor, 3 * kBlock - 1, 2));
  EXPECT_THROW(RangeOf(frame, 2 * kBlock - 1, 2), CorruptData);
  EXPECT_THROW(RangeOf(frame, 4 * kBlock - 1, 2), CorruptData);
  frame[blocks.at(3).end - 1000] ^= std::byte{1};
  EXPECT_THAT([&] { RangeOf(frame, 3 * kBlock, 1); },
              ThrowsMessage<CorruptData>(HasSubstr("block 3 of 6 fails its checksum")));
}

TEST(FrameRange, RefusesElementsThatTheFrameLacksAndCuda) {
  const Bytes frame = CompressOn(Device::kCpu, HostTensor::FromNumbers(kF32, {3}, {1, 2, 3}));
  for (const int64_t first : {int64_t{-1}, int64_t{2}, INT64_MAX}) {
    EXPECT_THAT([&] { RangeOf(frame, first, 2); },
                ThrowsMessage<InvalidArgument>(HasSubstr("pass one within the frame's 3")));
  }
  const auto on_cuda = [&] {
    float out = 0;
    FrameReader(frame).DecompressRange(0, {&out, kF32, {1}}, {.device = Device::kCuda});
  };
  EXPECT_THAT(on_cuda, ThrowsMessage<InvalidArgument>(HasSubstr("on the CPU only")));
}

}  // namespace
}  // namespace tegula::testing

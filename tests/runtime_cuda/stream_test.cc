#include "runtime/cuda/stream.h"

#include <gmock/gmock.h>

#include "support/backend.h"

namespace tegula::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TEST(CudaStream, FillsAndCopiesInOrder) {
  const cuda::Stream stream("test", {.device = Device::kCuda});
  const DeviceBuffer buffer(8);
  stream.Fill(buffer.data(), 0x11, 2);
  stream.Copy(buffer.data() + 5, buffer.data(), 2);
  EXPECT_EQ(stream.Read(reinterpret_cast<const uint64_t*>(buffer.data())), 0xA511'11A5'A5A5'1111);
}

TEST(CudaStream, ReachesTheCardsMemoryButNotPageableHostMemory) {
  const cuda::Stream stream("test", {.device = Device::kCuda});
  const DeviceBuffer buffer(8);
  EXPECT_TRUE(stream.CanReach(buffer.data() + 3));
  EXPECT_FALSE(stream.CanReach(&stream));
}

TEST(CudaStream, NamesTheCallAndACardThatIsAbsent) {
  const auto open = [] {
    const cuda::Stream stream("median", {.device = Device::kCuda, .device_index = 99});
  };
  EXPECT_THAT(open, ThrowsMessage<DeviceError>(HasSubstr("median: CUDA could not use card 99")));
}

}  // namespace
}  // namespace tegula::testing

#include <gtest/gtest.h>

#include <thread>

#include "frame/check.h"

namespace tegula::testing {
namespace {

// With more callers than CPUs, threads are often late, and others work their sizes out for them.
TEST(FrameThreads, GiveTheSameBytesWhenTheyCompeteForCpus) {
  Random random(11);
  HostTensor tensor = MakeTensor(DType::kBF16, {50'000}, "outliers", random);
  tensor.shape = {60, 50'000};
  tensor.strides = {0, 2};
  const int threads_before = GetNumThreads();
  SetNumThreads(1);
  const Bytes expected = CompressOn(Device::kCpu, tensor);
  const Bytes elements = DecompressOnTestDevice(expected);
  SetNumThreads(4);
  {
    std::vector<std::jthread> callers(6);
    for (std::jthread& caller : callers) {
      caller = std::jthread([&] {
        for (int i = 0; i < 6; ++i) EXPECT_TRUE(CompressOn(Device::kCpu, tensor) == expected);
        EXPECT_TRUE(DecompressOnTestDevice(expected) == elements);
      });
    }
  }
  SetNumThreads(threads_before);
}

}  // namespace
}  // namespace tegula::testing

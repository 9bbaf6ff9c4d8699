// Memory on a card: a real one or the emulated one, by which cuda_runtime.h this is built with.
#include <cuda_runtime.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <iostream>
#include <stdexcept>

#include "support/backend.h"

namespace tegula::testing {
namespace {

constexpr int kSkipped = 77;  // CTest's SKIP_RETURN_CODE.

void Check(cudaError_t status) {
  if (status != cudaSuccess) throw std::runtime_error(cudaGetErrorString(status));
}

class Card : public ::testing::Environment {
  void SetUp() override {
    int device = 0;
    if (const cudaError_t status = cudaGetDevice(&device); status != cudaSuccess) {
      std::cout << "Skipped, since there is no card: " << cudaGetErrorString(status) << '\n';
      std::exit(kSkipped);
    }
    anchor_ = std::make_unique<DeviceBuffer>(1);
  }
  void TearDown() override { anchor_.reset(); }

  // Stops the driver from mapping and unmapping its pool of small blocks for every call.
  std::unique_ptr<DeviceBuffer> anchor_;
};

[[maybe_unused]] const auto* const kCard = ::testing::AddGlobalTestEnvironment(new Card);

}  // namespace

DeviceBuffer::DeviceBuffer(std::span<const std::byte> contents) : size_(contents.size()) {
  void* address = nullptr;
  Check(cudaMalloc(&address, size_));
  data_.reset(static_cast<std::byte*>(address),
              [](std::byte* block) { EXPECT_EQ(cudaFree(block), cudaSuccess); });
  Check(cudaMemcpy(address, contents.data(), size_, cudaMemcpyDefault));
}

Bytes DeviceBuffer::Read() const {
  Bytes bytes(size_);
  Check(cudaMemcpy(bytes.data(), data(), size_, cudaMemcpyDefault));
  return bytes;
}

}  // namespace tegula::testing

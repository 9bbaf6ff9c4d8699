// What a test needs from the back end that its program is linked with.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "tegula/runtime.h"

namespace tegula::testing {

using Bytes = std::vector<std::byte>;

Device TestDevice();

// Calls `run` under every setting that must not change a result: on the CPU, each instruction set
// with one thread and with several.
void ForEachVariant(const std::function<void()>& run);

// Exactly as many bytes as asked for in the device's memory, so a sanitizer sees any overrun.
class DeviceBuffer {
 public:
  explicit DeviceBuffer(std::span<const std::byte> contents);

  // Filled with a pattern, so an element that is never written shows.
  explicit DeviceBuffer(size_t size) : DeviceBuffer(Bytes(size, std::byte{0xA5})) {}

  std::byte* data() const { return data_.get(); }
  std::span<std::byte> span() const { return {data_.get(), size_}; }

  // Waits for queued work, then copies the bytes to the host.
  Bytes Read() const;

 private:
  std::shared_ptr<std::byte[]> data_;
  size_t size_;
};

}  // namespace tegula::testing

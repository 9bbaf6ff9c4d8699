#include <gtest/gtest.h>

#include <algorithm>

#include "core/message.h"
#include "support/backend.h"

namespace tegula::testing {

Device TestDevice() { return Device::kCpu; }

void ForEachVariant(const std::function<void()>& run) {
  const int threads_before = GetNumThreads();
  for (const std::string_view instruction_set : InstructionSets()) {
    SetInstructionSet(instruction_set);
    for (const int threads : {1, 3}) {
      SCOPED_TRACE(Concat(instruction_set, " on ", threads, " threads"));
      SetNumThreads(threads);
      run();
    }
  }
  SetInstructionSet(InstructionSets().front());
  SetNumThreads(threads_before);
}

DeviceBuffer::DeviceBuffer(std::span<const std::byte> contents)
    : data_(new std::byte[contents.size()]), size_(contents.size()) {
  std::ranges::copy(contents, data());
}

Bytes DeviceBuffer::Read() const { return {data(), data() + size_}; }

}  // namespace tegula::testing

// Lays arrays out in one block of scratch.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>

#include "core/portable.h"

namespace tegula {

// A planner carves with no memory, to learn the size. The kernel's launcher then runs the same
// code on the real block, so the two cannot disagree.
class Carver {
 public:
  static constexpr int64_t kAlignment = 128;

  Carver() = default;
  explicit Carver(std::byte* block)
      : base_(RoundUp(reinterpret_cast<intptr_t>(block), kAlignment)) {}

  template <class T>
  T* Take(int64_t count) {
    T* const array = reinterpret_cast<T*>(base_ + used_);
    used_ += RoundUp(count * static_cast<int64_t>(sizeof(T)), kAlignment);
    return array;
  }

  // The size of a block, of any alignment, that holds all that was taken.
  size_t bytes() const { return used_ == 0 ? 0 : used_ + kAlignment - 1; }

 private:
  intptr_t base_ = 0;
  int64_t used_ = 0;
};

// Throws unless `workspace` has `bytes`.
void CheckWorkspace(std::string_view call, std::span<std::byte> workspace, size_t bytes);

// The scratch of a CPU call: the caller's if there is one, else allocated for this call.
class HostWorkspace {
 public:
  HostWorkspace(std::string_view call, std::span<std::byte> given, size_t bytes);
  std::byte* data() const { return data_; }

 private:
  std::unique_ptr<std::byte[]> owned_;
  std::byte* data_;
};

}  // namespace tegula

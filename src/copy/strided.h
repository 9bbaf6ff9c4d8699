// A tensor as one row-major sequence of elements, over memory with any strides.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "core/axes.h"
#include "tegula/tensor.h"

namespace tegula {

// The fewest steps of `step` that make a multiple of `alignment`, a power of two.
constexpr int64_t StepsToAlign(int64_t step, int64_t alignment) {
  int64_t steps = 1;
  while ((steps * step & (alignment - 1)) != 0) steps *= 2;
  return steps;
}

// Offsets in bytes from the element at index zero.
struct Reach {
  int64_t begin = 0;
  int64_t end = 0;
};

template <class Byte>
struct Strided {
  Byte* data = nullptr;
  int64_t element_size = 1;
  Axes axes;  // Merged. `in_stride` steps through `data`, `out_stride` through the sequence.

  int64_t size() const { return axes[0].extent * (axes.rank() > 1 ? axes[0].out_stride : 1); }

  // How many elements at a time are adjacent in memory.
  int64_t Run() const { return axes.inner().in_stride == element_size ? axes.inner().extent : 1; }
  bool IsFlat() const { return Run() == size(); }

  Reach Bounds() const {
    Reach reach{0, element_size};
    for (int i = 0; i < axes.rank(); ++i) {
      const int64_t distance = (axes[i].extent - 1) * axes[i].in_stride;
      (distance < 0 ? reach.begin : reach.end) += distance;
    }
    return reach;
  }

  // Repeats are counted once.
  int64_t DistinctBytes() const {
    int64_t bytes = element_size;
    for (int i = 0; i < axes.rank(); ++i) bytes *= axes[i].in_stride != 0 ? axes[i].extent : 1;
    return size() == 0 ? 0 : bytes;
  }
};

using Source = Strided<const std::byte>;
using Target = Strided<std::byte>;

// `view` broadcast to `shape`, which CheckBroadcast has accepted.
Source SourceOf(const ConstTensorView& view, const Dims& shape, int64_t element_size);
Source SourceOf(const ConstTensorView& view, const Dims& shape);
Target TargetOf(const TensorView& view);

// Throws unless `from`, the shape of the argument `name`, broadcasts to `to`.
void CheckBroadcast(std::string_view call, std::string_view name, const Dims& from, const Dims& to);

// Throws unless the view is fit to be a Target of that dtype and shape: as CheckOutput, but gaps
// may lie between its rows.
void CheckTarget(std::string_view call, std::string_view name, const ConstTensorView& view,
                 DType dtype, const Dims& shape);

}  // namespace tegula

// Loop nests over strided memory, collapsed to the fewest axes.
#pragma once

#include <cstdint>

#include "core/portable.h"
#include "tegula/tensor.h"

namespace tegula {

struct Axis {
  int64_t extent = 1;
  int64_t in_stride = 0;   // Bytes.
  int64_t out_stride = 0;  // Elements, since one nest may fill outputs of several dtypes.
};

struct Offsets {
  int64_t in = 0;   // Bytes.
  int64_t out = 0;  // Elements.
};

// Outermost axis first. There is always one axis at least, so a scalar is one axis of extent 1.
class Axes {
 public:
  // Adds an axis inside the others. One of extent 1 is dropped, and one that continues the
  // innermost axis on both sides is merged with it.
  void Append(const Axis& axis) {
    if (axis.extent == 1) return;
    Axis& last = axes_[rank_ - 1];
    if (last.extent == 1) {
      last = axis;
    } else if (last.in_stride == axis.extent * axis.in_stride &&
               last.out_stride == axis.extent * axis.out_stride) {
      last = {last.extent * axis.extent, axis.in_stride, axis.out_stride};
    } else {
      axes_[rank_++] = axis;
    }
  }

  TEGULA_HOST_DEVICE int rank() const { return rank_; }
  TEGULA_HOST_DEVICE const Axis& operator[](int i) const { return axes_[i]; }
  TEGULA_HOST_DEVICE const Axis& inner() const { return axes_[rank_ - 1]; }

  // Where the nest is at step `position` of its row-major walk.
  TEGULA_HOST_DEVICE Offsets At(int64_t position) const {
    Offsets offsets;
    for (int i = rank_ - 1; i > 0; --i) {
      const int64_t index = position % axes_[i].extent;
      position /= axes_[i].extent;
      offsets.in += index * axes_[i].in_stride;
      offsets.out += index * axes_[i].out_stride;
    }
    return {offsets.in + position * axes_[0].in_stride,
            offsets.out + position * axes_[0].out_stride};
  }

 private:
  int rank_ = 1;
  Axis axes_[kMaxRank];
};

}  // namespace tegula

// Walks a loop nest one step at a time, without dividing.
#pragma once

#include <cstdint>

#include "core/axes.h"

namespace tegula::cpu {

class Odometer {
 public:
  // Walks the outer `rank` axes, which may be none, from step `position` of their walk.
  Odometer(const Axes& axes, int rank, int64_t position) : axes_(axes), rank_(rank) {
    for (int i = rank - 1; i >= 0; --i) {
      index_[i] = position % axes[i].extent;
      position /= axes[i].extent;
      offset_ += index_[i] * axes[i].in_stride;
    }
  }

  int64_t offset() const { return offset_; }

  void Advance() {
    for (int i = rank_ - 1; i >= 0; --i) {
      offset_ += axes_[i].in_stride;
      if (++index_[i] < axes_[i].extent) return;
      offset_ -= index_[i] * axes_[i].in_stride;
      index_[i] = 0;
    }
  }

 private:
  const Axes& axes_;
  int rank_;
  int64_t offset_ = 0;
  int64_t index_[kMaxRank];
};

}  // namespace tegula::cpu

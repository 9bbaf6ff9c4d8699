// A selection after validation and shape collapsing: all that planners and kernels see.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "core/axes.h"
#include "select/rank.h"
#include "tegula/select.h"

namespace tegula {

struct SelectProblem {
  std::string_view call;  // For errors.
  DType dtype;
  int64_t element_size;
  RankRule rule;

  // Walks one slice in index order. It has several axes only for a whole tensor that does not
  // collapse to one.
  Axes slice;
  int64_t slice_length;  // One or more.

  // Walks the slices, with the smallest input stride innermost and no negative one. An axis that
  // was reversed for that has a negative output stride.
  Axes batch;
  int64_t slice_count;

  // Null while planning. Slice i starts at input + batch.At(i).in, and its results go to element
  // batch.At(i).out of `values` and `indices`.
  const std::byte* input = nullptr;
  std::byte* values = nullptr;
  int64_t* indices = nullptr;
};

}  // namespace tegula

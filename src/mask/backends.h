// The problems that the entry of the mask family hands to a back end. None is empty.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "copy/strided.h"
#include "mask/predicate.h"
#include "tegula/move_plan.h"
#include "tegula/runtime.h"

namespace tegula {

// The elements that a mask describes, with all leading axes merged.
struct MaskGrid {
  int64_t rows = 0;
  int64_t cols = 0;

  TEGULA_HOST_DEVICE int64_t size() const { return rows * cols; }
  TEGULA_HOST_DEVICE int64_t RowBytes() const { return (cols + 7) >> 3; }
  TEGULA_HOST_DEVICE bool HasSpareBits() const { return (cols & 7) != 0; }

  // The bits of a row's last byte that are columns.
  TEGULA_HOST_DEVICE uint8_t LastByteBits() const { return 0xFF >> (-cols & 7); }

  // As one row, if the bytes of the mask run on from row to row with no gap and no spare bit.
  MaskGrid Merged(bool mask_is_flat) const {
    return mask_is_flat && !HasSpareBits() ? MaskGrid{1, size()} : *this;
  }
};

struct CompareProblem {
  enum Form { kScalar, kElement, kTensor };

  std::string_view call;
  MaskGrid grid;
  CompareMode mode = CompareMode::kEqual;
  TotalOrder order;
  Form form = kScalar;
  Threshold threshold;  // For kScalar.
  Source input;
  Source other;  // For kElement, which reads its first element, and kTensor.
  Target mask;
};

// One side of a selection: a tensor, or else the bits of one element.
struct Choice {
  std::optional<Source> tensor;
  uint64_t bits = 0;
};

// Unpacking is the selection of 1 or 0.
struct WhereProblem {
  std::string_view call;
  MaskGrid grid;
  Source mask;
  Choice if_set;
  Choice if_clear;
  Target output;
};

struct CountProblem {
  std::string_view call;
  MaskGrid grid;
  Source mask;
  bool per_row = false;
  int64_t* counts = nullptr;
};

namespace cpu {
void RunMask(const CompareProblem& problem, const MovePlan& plan);
void RunMask(const WhereProblem& problem, const MovePlan& plan);
void RunMask(const CountProblem& problem, const MovePlan& plan);  // The grid may be empty.
}  // namespace cpu

namespace cuda {
void RunMask(const CompareProblem& problem, const Context& context);
void RunMask(const WhereProblem& problem, const Context& context);
void RunMask(const CountProblem& problem, const Context& context);  // The grid may be empty.
}  // namespace cuda

}  // namespace tegula

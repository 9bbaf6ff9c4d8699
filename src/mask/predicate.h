// Comparisons as tests on raw bits, so that one kernel serves every dtype of a width.
#pragma once

#include <cstdint>

#include "core/dtype.h"
#include "core/portable.h"
#include "tegula/mask.h"

namespace tegula {

// Maps elements to unsigned keys that order as they do. Unlike the keys of selection, these keep
// every element apart: -0 lies just below +0, and NaNs lie outside [lowest, highest].
struct TotalOrder {
  uint64_t ones = 0;           // Every bit of an element.
  uint64_t flip = 0;           // The sign bit, unless the dtype is unsigned.
  uint64_t fold = 0;           // Floats only: the other bits, which a negative number toggles.
  uint64_t max_magnitude = 0;  // Floats only: larger magnitudes are NaNs.

  static TotalOrder Of(DType dtype) {
    const DTypeInfo& info = InfoOf(dtype);
    const uint64_t ones = ~uint64_t{0} >> (64 - 8 * info.size);
    const uint64_t flip = info.kind == DTypeKind::kUnsigned ? 0 : ones / 2 + 1;
    return {ones, flip, info.kind == DTypeKind::kFloat ? ones / 2 : 0, info.max_magnitude};
  }

  TEGULA_HOST_DEVICE bool IsFloat() const { return fold != 0; }
  TEGULA_HOST_DEVICE uint64_t Key(uint64_t bits) const {
    return bits ^ flip ^ ((bits & flip) != 0 ? fold : 0);
  }
  TEGULA_HOST_DEVICE uint64_t Lowest() const { return IsFloat() ? Key(flip | max_magnitude) : 0; }
  TEGULA_HOST_DEVICE uint64_t Highest() const { return IsFloat() ? Key(max_magnitude) : ones; }
};

// Where a number lies among the keys of a dtype.
struct Threshold {
  enum Place { kAmongKeys, kBelowAll, kUnordered };

  Place place = kAmongKeys;
  uint64_t floor = 0;  // The largest key whose element is at most the number.
  uint64_t equal = 0;  // How many keys, down from `floor`, equal it: 0, 1, or 2 for both zeros.
};

TEGULA_HOST_DEVICE inline Threshold ThresholdOfElement(const TotalOrder& order, uint64_t bits) {
  const uint64_t magnitude = bits & order.fold;
  if (magnitude > order.max_magnitude) return {Threshold::kUnordered};
  if (order.IsFloat() && magnitude == 0) return {Threshold::kAmongKeys, order.Key(0), 2};
  return {Threshold::kAmongKeys, order.Key(bits), 1};
}

// Any comparison with a threshold is one range of keys, or all but one range. An element passes if
// (folded - low <= span) != invert in its own unsigned width, where `folded` is its bits, with
// `fold` toggled if the top one is set.
struct RangeTest {
  uint64_t fold = 0;
  uint64_t low = 0;
  uint64_t span = 0;
  bool invert = false;
};

TEGULA_HOST_DEVICE inline RangeTest RangeTestFor(const TotalOrder& order, CompareMode mode,
                                                 const Threshold& threshold) {
  const bool negate = mode == CompareMode::kNotEqual;
  const bool upward = mode == CompareMode::kGreater || mode == CompareMode::kGreaterEqual;
  const auto keys = [&](bool any, uint64_t first, uint64_t last) -> RangeTest {
    if (!any) return {order.fold, 0, order.ones, !negate};
    return {order.fold, (first ^ order.flip) & order.ones, last - first, negate};
  };
  const uint64_t lowest = order.Lowest();
  const uint64_t highest = order.Highest();
  if (threshold.place != Threshold::kAmongKeys) {
    return keys(upward && threshold.place == Threshold::kBelowAll, lowest, highest);
  }
  const uint64_t floor = threshold.floor;
  const uint64_t equal = threshold.equal;
  switch (mode) {
    case CompareMode::kLess:
      return keys(floor - lowest >= equal, lowest, floor - equal);
    case CompareMode::kLessEqual:
      return keys(true, lowest, floor);
    case CompareMode::kGreater:
      return keys(floor != highest, floor + 1, highest);
    case CompareMode::kGreaterEqual:
      return keys(floor != highest || equal != 0, floor + 1 - equal, highest);
    default:
      return keys(equal != 0, floor + 1 - equal, floor);
  }
}

// A comparison of two elements: the outcomes that pass, of which a NaN has none, then an inversion.
struct PairTest {
  bool less = false;
  bool equal = false;
  bool greater = false;
  bool invert = false;

  static PairTest Of(CompareMode mode) {
    using enum CompareMode;
    return {mode == kLess || mode == kLessEqual, mode != kLess && mode != kGreater,
            mode == kGreater || mode == kGreaterEqual, mode == kNotEqual};
  }
};

}  // namespace tegula

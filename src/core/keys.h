// Turns elements into integer keys that order as the elements do.
#pragma once

#include <limits>
#include <type_traits>

#include "core/dtype.h"
#include "core/portable.h"

namespace tegula {

// `Key` is the signed integer of the element's width. The dtype is three run-time numbers, so one
// kernel serves every dtype of a width. Both zeros get key 0 and every NaN gets kMax, so keys
// cannot be turned back: fetch a result from the input by its index.
template <class Key>
struct KeyOrder {
  static constexpr Key kMin = std::numeric_limits<Key>::min();
  static constexpr Key kMax = std::numeric_limits<Key>::max();

  Key flip = 0;              // Toggles the top bit of an unsigned integer.
  Key negate_below = kMin;   // Zero for floats, which hold sign and magnitude.
  Key max_magnitude = kMax;  // Larger magnitudes are NaNs.

  static KeyOrder Of(DType dtype) {
    const DTypeInfo& info = InfoOf(dtype);
    if (info.kind == DTypeKind::kFloat) return {0, 0, static_cast<Key>(info.max_magnitude)};
    return {info.kind == DTypeKind::kUnsigned ? kMin : Key{0}};
  }

  // If so, the elements with key kMax are exactly the NaNs.
  TEGULA_HOST_DEVICE bool HasNans() const { return max_magnitude != kMax; }

  TEGULA_HOST_DEVICE Key operator()(Key bits) const {
    const auto magnitude = static_cast<Key>(bits & kMax);
    if (magnitude > max_magnitude) return kMax;
    return static_cast<Key>(bits < negate_below ? -magnitude : bits ^ flip);
  }
};

}  // namespace tegula

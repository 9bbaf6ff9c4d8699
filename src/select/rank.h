// Which rank each operator wants.
#pragma once

#include <cstdint>

#include "core/portable.h"

namespace tegula {

// What a slice's NaNs do to the rank.
enum class NanRule {
  kNone,       // Nothing: kthvalue, or a dtype without NaNs.
  kPropagate,  // The answer is the first NaN.
  kSkip,       // The answer is the lower median of the rest.
};

struct RankRule {
  int64_t rank = 0;  // From 0, in a slice without NaNs.
  NanRule nans = NanRule::kNone;

  // The rank, from 0, in a slice of `length` elements. NaNs rank last, by position.
  template <class Int>
  TEGULA_HOST_DEVICE Int For(Int length, Int nan_count) const {
    if (nans == NanRule::kNone || nan_count == 0) return static_cast<Int>(rank);
    const Int numbers = length - nan_count;
    return nans == NanRule::kPropagate || numbers == 0 ? numbers : (numbers - 1) / 2;
  }
};

}  // namespace tegula

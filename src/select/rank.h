// Which rank each operator wants.
#pragma once

#include <cstdint>

#include "core/portable.h"

namespace tegula {

// A product that is never fused with the sum it feeds, so that every back end rounds alike. Host
// code is compiled with -ffp-contract=off.
TEGULA_HOST_DEVICE inline double RoundedProduct(double a, double b) {
#ifdef __CUDA_ARCH__
  return __dmul_rn(a, b);
#else
  return a * b;
#endif
}

enum class Rounding : uint8_t { kDown, kUp, kHalfToEven };

// Where quantile q lies among one or more numbers: `fraction` of the way from `rank` to the next.
struct QuantilePosition {
  int64_t rank;
  double fraction;

  TEGULA_HOST_DEVICE static QuantilePosition Of(double q, int64_t numbers) {
    const double position = RoundedProduct(q, static_cast<double>(numbers - 1));
    const auto rank = static_cast<int64_t>(position);
    return {rank, position - static_cast<double>(rank)};
  }

  TEGULA_HOST_DEVICE int64_t Rounded(Rounding rounding) const {
    if (rounding == Rounding::kDown) return rank;
    if (rounding == Rounding::kUp) return rank + (fraction > 0);
    return rank + (fraction > 0.5 || (fraction == 0.5 && rank % 2 != 0));
  }
};

// What a slice's NaNs do to the rank.
enum class NanRule : uint8_t {
  kNone,            // Nothing: kthvalue, or a dtype without NaNs.
  kPropagate,       // The answer is the first NaN.
  kSkip,            // The answer is the lower median of the rest.
  kSkipToQuantile,  // The answer is quantile `q` of the rest.
};

struct RankRule {
  int64_t rank = 0;  // From 0, in a slice without NaNs.
  NanRule nans = NanRule::kNone;
  Rounding rounding = Rounding::kDown;
  double q = 0;

  // The rank, from 0, in a slice of `length` elements. NaNs rank last, by position.
  template <class Int>
  TEGULA_HOST_DEVICE Int For(Int length, Int nan_count) const {
    if (nans == NanRule::kNone || nan_count == 0) return static_cast<Int>(rank);
    const Int numbers = length - nan_count;
    if (nans == NanRule::kPropagate || numbers == 0) return numbers;
    if (nans == NanRule::kSkip) return (numbers - 1) / 2;
    return static_cast<Int>(QuantilePosition::Of(q, numbers).Rounded(rounding));
  }
};

}  // namespace tegula

// The arithmetic of a quantile that lies between two elements, for both back ends.
#pragma once

#include <cstdint>

#include "core/number_format.h"
#include "select/rank.h"

namespace tegula {

// The point `fraction` of the way from `low` up to `high`. Where nothing overflows it is NumPy's.
TEGULA_HOST_DEVICE inline double Interpolate(double low, double high, double fraction) {
  constexpr double kLargest = 1.7976931348623157e308;
  if (fraction == 0 || low == high) return low;
  const double difference = high - low;
  if (difference <= kLargest) {
    return fraction < 0.5 ? low + RoundedProduct(difference, fraction)
                          : high - RoundedProduct(difference, 1 - fraction);
  }
  // This form cannot overflow, and gives the right answer beside one infinity or two.
  return RoundedProduct(low, 1 - fraction) + RoundedProduct(high, fraction);
}

// Turns the bits of a quantile's two neighbours into the bits of the result.
struct Interpolator {
  NumberFormat input;
  NumberFormat output;
  bool midpoint;

  // `numbers` counts the elements that are not NaN, and is 0 if the result is NaN anyway.
  TEGULA_HOST_DEVICE double Fraction(double q, int64_t numbers) const {
    const double fraction = QuantilePosition::Of(q, numbers > 0 ? numbers : 1).fraction;
    const double half_way = fraction == 0 ? 0 : 0.5;
    return midpoint ? half_way : fraction;
  }

  TEGULA_HOST_DEVICE uint64_t operator()(uint64_t low, uint64_t high, double q,
                                         int64_t numbers) const {
    return output.Round(Interpolate(input.Widen(low), input.Widen(high), Fraction(q, numbers)));
  }
};

}  // namespace tegula

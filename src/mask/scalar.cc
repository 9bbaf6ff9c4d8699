#include "mask/scalar.h"

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <limits>

#include "core/message.h"

namespace tegula {
namespace {

static_assert(std::numeric_limits<Scalar>::digits >= 64, "Scalar must hold every 64-bit integer");

// A magnitude cut toward zero, and the fraction of a unit in the last place that was cut off.
struct Truncated {
  uint64_t bits;
  Scalar rest;
};

uint64_t MaxFinite(const DTypeInfo& info) {
  const uint64_t mantissa = info.max_magnitude & ((uint64_t{1} << info.mantissa_bits) - 1);
  const bool is_infinity = mantissa == 0;
  return is_infinity ? info.max_magnitude - 1 : info.max_magnitude;
}

// `magnitude` is not a NaN. Past the finite range, the result is a whole unit above the largest.
Truncated TruncateFloat(const DTypeInfo& info, Scalar magnitude) {
  const int exponent_bits = 8 * info.size - 1 - info.mantissa_bits;
  const int min_exponent = 2 - (1 << (exponent_bits - 1));
  const Truncated overflow{MaxFinite(info), 1};
  if (std::isinf(magnitude)) {
    return overflow.bits == info.max_magnitude ? overflow : Truncated{info.max_magnitude, 0};
  }
  const int exponent =
      std::max(magnitude == 0 ? min_exponent : std::ilogb(magnitude), min_exponent);
  if (exponent - min_exponent >= (1 << exponent_bits) - 1) return overflow;
  const Scalar units = std::scalbn(magnitude, info.mantissa_bits - exponent);
  const auto whole = static_cast<uint64_t>(units);
  // The leading bit of a normal number carries into the exponent field, as it should.
  const uint64_t bits =
      (static_cast<uint64_t>(exponent - min_exponent) << info.mantissa_bits) + whole;
  return bits > overflow.bits ? overflow : Truncated{bits, units - static_cast<Scalar>(whole)};
}

Threshold PlaceAmongFloats(const DTypeInfo& info, const TotalOrder& order, Scalar value) {
  const Truncated cut = TruncateFloat(info, std::fabs(value));
  if (cut.rest == 0) return ThresholdOfElement(order, value < 0 ? order.flip | cut.bits : cut.bits);
  if (value > 0) return {Threshold::kAmongKeys, order.Key(cut.bits)};
  if (cut.bits == info.max_magnitude) return {Threshold::kBelowAll};
  return {Threshold::kAmongKeys, order.Key(order.flip | (cut.bits + 1))};
}

Threshold PlaceAmongIntegers(const TotalOrder& order, Scalar value) {
  const Scalar floor = std::floor(value);
  const Scalar key = floor + static_cast<Scalar>(order.flip);
  if (key < 0) return {Threshold::kBelowAll};
  if (key > static_cast<Scalar>(order.ones)) return {Threshold::kAmongKeys, order.ones};
  return {Threshold::kAmongKeys, static_cast<uint64_t>(key), floor == value ? 1U : 0U};
}

[[noreturn]] void FailToHold(std::string_view call, DType dtype, Scalar value,
                             std::string_view way_out) {
  Fail(call, NameOf(dtype), " cannot hold the scalar ",
       std::setprecision(std::floor(value) == value ? 20 : 15), value, "; ", way_out);
}

uint64_t EncodeFloat(std::string_view call, DType dtype, Scalar value) {
  const DTypeInfo& info = InfoOf(dtype);
  const uint64_t sign = std::signbit(value) ? TotalOrder::Of(dtype).flip : 0;
  if (std::isnan(value)) {
    const bool has_infinity = MaxFinite(info) != info.max_magnitude;
    return sign | info.max_magnitude | (has_infinity ? uint64_t{1} << (info.mantissa_bits - 1) : 1);
  }
  const Truncated cut = TruncateFloat(info, std::fabs(value));
  if (cut.rest < 0.5 || (cut.rest == 0.5 && cut.bits % 2 == 0)) return sign | cut.bits;
  if (cut.bits == MaxFinite(info)) FailToHold(call, dtype, value, "pass one within its range");
  return sign | (cut.bits + 1);
}

}  // namespace

Threshold ThresholdOfScalar(DType dtype, Scalar value) {
  if (std::isnan(value)) return {Threshold::kUnordered};
  const TotalOrder order = TotalOrder::Of(dtype);
  return order.IsFloat() ? PlaceAmongFloats(InfoOf(dtype), order, value)
                         : PlaceAmongIntegers(order, value);
}

uint64_t EncodeScalar(std::string_view call, DType dtype, Scalar value) {
  const TotalOrder order = TotalOrder::Of(dtype);
  if (order.IsFloat()) return EncodeFloat(call, dtype, value);
  const Threshold threshold = ThresholdOfScalar(dtype, value);
  if (dtype == DType::kBool && value != 0 && value != 1)
    FailToHold(call, dtype, value, "pass 0 or 1");
  if (threshold.equal == 0) FailToHold(call, dtype, value, "pass a whole number within its range");
  return threshold.floor ^ order.flip;
}

}  // namespace tegula

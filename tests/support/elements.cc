#include "support/elements.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

namespace tegula::testing {
namespace {

using Limits = std::numeric_limits<Number>;
static_assert(Limits::digits >= 64);

int Width(DType dtype) { return static_cast<int>(8 * SizeOf(dtype)); }

bool IsSigned(DType dtype) { return NameOf(dtype).starts_with("int"); }

struct FloatFormat {
  int fraction_bits;
  int bias;
  uint64_t sign;
  uint64_t largest_finite;
  bool has_infinity;
};

FloatFormat FormatOf(DType dtype) {
  const int exponent_bits = dtype == DType::kF8E4M3                           ? 4
                            : dtype == DType::kF8E5M2 || dtype == DType::kF16 ? 5
                            : dtype == DType::kF64                            ? 11
                                                                              : 8;
  const int fraction_bits = Width(dtype) - 1 - exponent_bits;
  const uint64_t sign = uint64_t{1} << (Width(dtype) - 1);
  const bool has_infinity = dtype != DType::kF8E4M3;
  return {fraction_bits, (1 << (exponent_bits - 1)) - 1, sign,
          has_infinity ? sign - (uint64_t{1} << fraction_bits) - 1 : sign - 2, has_infinity};
}

Number DecodeMagnitude(const FloatFormat& format, uint64_t bits) {
  if (bits > format.largest_finite) {
    const bool infinite = format.has_infinity && bits == format.largest_finite + 1;
    return infinite ? Limits::infinity() : Limits::quiet_NaN();
  }
  const uint64_t one = uint64_t{1} << format.fraction_bits;
  const auto exponent = static_cast<int>(bits / one);
  return std::ldexp(static_cast<Number>(bits % one + (exponent == 0 ? 0 : one)),
                    std::max(exponent, 1) - format.bias - format.fraction_bits);
}

uint64_t EncodeMagnitude(const FloatFormat& format, Number value) {
  if (std::isnan(value)) return format.sign - 1;
  if (std::isinf(value)) return format.largest_finite + format.has_infinity;
  if (value == 0) return 0;
  const int exponent = std::max(std::ilogb(value) + format.bias, 1);
  if (exponent > 2 * format.bias + 1) return format.largest_finite;
  const auto significand =
      static_cast<uint64_t>(std::ldexp(value, format.fraction_bits + format.bias - exponent));
  return std::min((static_cast<uint64_t>(exponent - 1) << format.fraction_bits) + significand,
                  format.largest_finite);
}

}  // namespace

std::vector<DType> AllDTypes() {
  std::vector<DType> dtypes(kDTypeCount);
  for (int i = 0; i < kDTypeCount; ++i) dtypes[i] = static_cast<DType>(i);
  return dtypes;
}

bool IsFloat(DType dtype) { return NameOf(dtype).find("float") != std::string_view::npos; }

Number Decode(DType dtype, uint64_t bits) {
  if (IsFloat(dtype)) {
    const FloatFormat format = FormatOf(dtype);
    const Number magnitude = DecodeMagnitude(format, bits & (format.sign - 1));
    return (bits & format.sign) != 0 ? -magnitude : magnitude;
  }
  const bool negative = IsSigned(dtype) && (bits >> (Width(dtype) - 1) & 1) != 0;
  return static_cast<Number>(bits) - (negative ? std::ldexp(Number{1}, Width(dtype)) : 0);
}

uint64_t Encode(DType dtype, Number value) {
  if (IsFloat(dtype)) {
    const FloatFormat format = FormatOf(dtype);
    return EncodeMagnitude(format, std::abs(value)) | (std::signbit(value) ? format.sign : 0);
  }
  const Number count = std::ldexp(Number{1}, dtype == DType::kBool ? 1 : Width(dtype));
  const Number lowest = IsSigned(dtype) ? -count / 2 : 0;
  value = std::isnan(value) ? 0 : std::clamp(std::trunc(value), lowest, lowest + count - 1);
  return static_cast<uint64_t>(value < 0 ? value + count : value);
}

uint64_t LoadBits(const std::byte* element, DType dtype) {
  uint64_t bits = 0;
  std::memcpy(&bits, element, SizeOf(dtype));
  return bits;
}

void StoreBits(std::byte* element, DType dtype, uint64_t bits) {
  std::memcpy(element, &bits, SizeOf(dtype));
}

}  // namespace tegula::testing

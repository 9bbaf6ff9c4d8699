// The facts about each element type, in one table.
#pragma once

#include <cstdint>
#include <string_view>

#include "tegula/tensor.h"

namespace tegula {

enum class DTypeKind { kUnsigned, kSigned, kFloat };

struct DTypeInfo {
  std::string_view name;
  std::string_view short_name;
  int size;
  DTypeKind kind;
  int mantissa_bits = 0;       // Floats only.
  uint64_t max_magnitude = 0;  // Floats only: any larger bits below the sign are a NaN.
};

const DTypeInfo& InfoOf(DType dtype);

// Calls `fn` with a zero of the signed integer type that has `size` bytes: 1, 2, 4 or 8.
template <class Fn>
decltype(auto) WithWidth(int64_t size, Fn&& fn) {
  if (size == 1) return fn(int8_t{});
  if (size == 2) return fn(int16_t{});
  if (size == 4) return fn(int32_t{});
  return fn(int64_t{});
}

}  // namespace tegula

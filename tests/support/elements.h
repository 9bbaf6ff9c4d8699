// Elements as numbers, decoded by the book and with none of the library's tables or keys.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "tegula/tensor.h"

namespace tegula::testing {

// Holds every value of every dtype exactly, 64-bit integers included.
using Number = long double;

std::vector<DType> AllDTypes();
bool IsFloat(DType dtype);

Number Decode(DType dtype, uint64_t bits);

// The bits of `value`, cut toward zero and clamped to the finite range of `dtype`. An infinity or
// a NaN is kept where the dtype has one.
uint64_t Encode(DType dtype, Number value);

uint64_t LoadBits(const std::byte* element, DType dtype);
void StoreBits(std::byte* element, DType dtype, uint64_t bits);

}  // namespace tegula::testing

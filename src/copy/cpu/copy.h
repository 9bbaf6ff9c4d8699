// Strided copies on one CPU thread. Elements have 1, 2, 4 or 8 bytes and any alignment.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/axes.h"

namespace tegula::cpu {

// Row r of the source starts at from + r * from_stride and holds `columns` adjacent elements.
// Column c is written as `rows` adjacent elements at to + c * to_stride. Strides count bytes.
// Bytes that lie between the rows of a narrow source may be read too.
void Transpose(int64_t element_size, const std::byte* from, int64_t from_stride, int64_t rows,
               int64_t columns, std::byte* to, int64_t to_stride);

// Writes steps [first, first + count) of the walk of `axes` from `from` as adjacent elements.
void GatherRange(int64_t element_size, const std::byte* from, const Axes& axes, int64_t first,
                 int64_t count, std::byte* to);

}  // namespace tegula::cpu

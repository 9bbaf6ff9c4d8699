// Places host scalars among the values of a dtype, exactly.
#pragma once

#include <cstdint>
#include <string_view>

#include "mask/predicate.h"

namespace tegula {

Threshold ThresholdOfScalar(DType dtype, Scalar value);

// The bits of the element nearest to `value`. Throws if it overflows the dtype, or if that is an
// integer type and cannot hold it exactly.
uint64_t EncodeScalar(std::string_view call, DType dtype, Scalar value);

}  // namespace tegula

// Checks on views that every family's entry makes. Each throws in the name of `call`.
#pragma once

#include <string_view>

#include "tegula/tensor.h"

namespace tegula {

// Whether the view is gapless and row-major. Strides of axes with one element do not matter.
bool IsDense(const ConstTensorView& view);

// The view has one stride an axis.
void CheckStrides(std::string_view call, std::string_view name, const ConstTensorView& view);

// As CheckStrides; the view also has an address, unless it is empty.
void CheckInput(std::string_view call, std::string_view name, const ConstTensorView& view);

// As CheckInput; the view also has `dtype`, is dense, and is aligned to its elements.
void CheckOutput(std::string_view call, std::string_view name, const ConstTensorView& view,
                 DType dtype);

// The address ranges that the two views span are apart.
void CheckApart(std::string_view call, std::string_view name_a, const ConstTensorView& a,
                std::string_view name_b, const ConstTensorView& b);

}  // namespace tegula

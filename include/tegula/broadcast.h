// Writes out a tensor that is expanded by NumPy's broadcasting rules.
#pragma once

#include <cstdint>

#include "tegula/error.h"
#include "tegula/move_plan.h"
#include "tegula/runtime.h"
#include "tegula/tensor.h"

namespace tegula {

inline constexpr int64_t kMaxElementSize = 16;

/// Fills `output` with `input`, repeated along every axis where the input has extent 1 or, counting
/// from the last, no axis at all. With equal shapes this is a dense copy of a strided tensor.
///
/// `input` may have any strides and alignment. `output` has the same dtype, is dense and aligned to
/// its elements, and must not overlap it. Bits are moved, never converted. On CUDA the work is
/// queued on `context.stream`, and the call neither allocates nor waits.
///
/// Throws `InvalidArgument`, before writing anything, if the shapes do not broadcast or `output`
/// does not fit.
void BroadcastTo(const ConstTensorView& input, const TensorView& output,
                 const Context& context = {});

/// As `BroadcastTo`, for elements that have no `DType`, such as complex numbers or records.
/// Each has `element_size` bytes, from 1 to `kMaxElementSize`. The views give the address of each
/// element's first byte; their dtypes are not read, and no alignment is needed.
void BroadcastElements(const ConstTensorView& input, const TensorView& output, int64_t element_size,
                       const Context& context = {});

/// Plans a call without running it. `input.data` may be null, and the device need not be present.
/// The method is "copy", "fill", "splat" (each element repeats), "row copy" (a run repeats) or
/// "gather" (the innermost axis is strided).
MovePlan PlanBroadcast(const ConstTensorView& input, const Dims& shape,
                       const Context& context = {});

}  // namespace tegula

// What whole conversions and tile copies share at the entry.
#pragma once

#include <string_view>

#include "layout/backends.h"
#include "tegula/layout.h"

namespace tegula {

inline constexpr int64_t kFractalRows = 16;

// Throws unless `c0` is absent or valid.
int64_t ResolveBlockWidth(std::string_view call, BlockWidth c0, DType dtype);

// The strips of `plain`, which has rank 2 or more, with the least padding that makes whole
// fractals.
StripShape StripsOf(Layout layout, const ConstTensorView& plain, int64_t c0);

MovePlan PlanPack(std::string_view call, const StripShape& shape, const Context& context);

// Packs `plain`, from which `shape` was made, into `blocked`. Both have been checked.
void Pack(std::string_view call, const StripShape& shape, const ConstTensorView& plain,
          void* blocked, const Context& context);

}  // namespace tegula

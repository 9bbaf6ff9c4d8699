// Selection from big-endian data, which the kernels cannot read where it lies.
//
// Whole slices are converted a block at a time. So memory is bounded unless one slice is larger
// than a block, as a whole tensor may be: then it takes a copy of that slice.
#pragma once

#include "jobs.h"

namespace tegula::cli {

// As `Select`.
void SelectBigEndian(const Job& job, const SelectQuery& query, const TensorView& values,
                     const TensorView& indices);

// The plan of one full block.
Explanation ExplainBigEndian(const Job& job, const SelectQuery& query);

}  // namespace tegula::cli

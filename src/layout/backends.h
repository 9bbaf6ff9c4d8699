// The problem that the entry of the layout family hands to a back end.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "copy/strided.h"
#include "tegula/move_plan.h"
#include "tegula/runtime.h"

namespace tegula {

// How the matrices of a batch map to strips. ZN is stated as NZ of the transpose, so a back end
// knows one layout, and sees from the strides whether it has to transpose.
struct StripShape {
  int64_t element_size = 0;
  int64_t c0 = 0;
  int64_t rows = 0;
  int64_t cols = 0;
  int64_t row_stride = 0;  // Bytes, in the plain matrix.
  int64_t col_stride = 0;
  int64_t height = 0;  // Rows in a strip, padding included.
  int64_t strips = 0;
  int64_t batch_size = 1;

  // A row of a strip.
  TEGULA_HOST_DEVICE int64_t UnitBytes() const { return c0 * element_size; }
  TEGULA_HOST_DEVICE int64_t StripBytes() const { return height * UnitBytes(); }
  TEGULA_HOST_DEVICE int64_t MatrixBytes() const { return strips * StripBytes(); }

  // Whether the plain matrix lies in memory column by column.
  TEGULA_HOST_DEVICE bool Transposes() const {
    return col_stride != element_size && row_stride == element_size;
  }
};

// The output is not empty.
struct PackProblem {
  std::string_view call;
  StripShape shape;
  Source matrices;  // The first element of each.
  std::byte* blocked = nullptr;
};

struct UnpackProblem {
  std::string_view call;
  StripShape shape;
  Source blocked;
  std::byte* plain = nullptr;  // Dense.
};

namespace cpu {
void RunLayout(const PackProblem& problem, const MovePlan& plan);
void RunLayout(const UnpackProblem& problem, const MovePlan& plan);
}  // namespace cpu

namespace cuda {
void RunLayout(const PackProblem& problem, const Context& context);
void RunLayout(const UnpackProblem& problem, const Context& context);
}  // namespace cuda

}  // namespace tegula

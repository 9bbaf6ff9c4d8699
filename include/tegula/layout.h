// The blocked matrix layouts of Ascend processors, NZ and ZN, and copies of one tile.
//
// NZ cuts a matrix [R, C] into strips C0 columns wide, and stores each strip row by row. R is
// padded to a multiple of 16 and C to one of C0. ZN of a matrix is NZ of its transpose.
//
// Bits are moved, never converted. Inputs may have any strides and alignment. An output has the
// input's dtype, is dense and aligned to its elements, and must not overlap the input. On CUDA the
// work is queued on `context.stream`, and no call allocates, waits or needs a workspace.
//
// Every call throws `InvalidArgument`, before writing anything, if an argument does not fit.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "tegula/error.h"
#include "tegula/move_plan.h"
#include "tegula/runtime.h"
#include "tegula/tensor.h"

namespace tegula {

enum class Layout { kNz, kZn };

/// C0: 2, 4, 8, 16 or 32 elements. The default is as many as fill 32 bytes.
using BlockWidth = std::optional<int64_t>;

/// The storage shape of a tensor [batch..., R, C], which has rank 2 to `kMaxRank` - 2:
/// [batch..., ceil(C / C0), ceil(R / 16), 16, C0] for NZ, and the same with R and C swapped for ZN.
Dims BlockedShape(Layout layout, const Dims& shape, DType dtype, BlockWidth c0 = {});

/// Stores the matrices of `input` in `blocked`, with zero bits in all padding.
///
/// The last extent of `blocked` gives C0. Its shape is `BlockedShape`, or that shape with the two
/// axes before the last merged into one, as some Ascend libraries report it.
void ToNz(const ConstTensorView& input, const TensorView& blocked, const Context& context = {});
void ToZn(const ConstTensorView& input, const TensorView& blocked, const Context& context = {});

/// The way back. The shape of `output` gives R and C; the padding may hold anything.
void FromNz(const ConstTensorView& blocked, const TensorView& output, const Context& context = {});
void FromZn(const ConstTensorView& blocked, const TensorView& output, const Context& context = {});

/// Throws as those two would if the shapes do not match, for a caller yet to allocate the output.
void CheckBlockedShape(Layout layout, const Dims& blocked_shape, const Dims& shape);

enum class TileCopy { kNdToNd, kNzToNz, kNdToNz, kNdToZn };

/// Takes "nd_to_nd", "nz_to_nz", "nd_to_nz" or "nd_to_zn". Throws `InvalidArgument` on any other.
TileCopy ParseTileCopy(std::string_view name);

/// One tile of a larger matrix, in elements: n counts rows and d columns. A copy reads only the
/// fields that the table at `CopyTile` names for it.
struct Tile {
  int64_t n_actual = 0;  ///< The tile's real rows.
  int64_t n_ceil = 0;    ///< Its rows in the destination, padding included.
  int64_t n_val = 0;     ///< Rows in a strip of an NZ source, padding included.
  int64_t d_actual = 0;  ///< The tile's real columns.
  int64_t d_ceil = 0;    ///< Its columns in the destination, padding included.
  int64_t d_val = 0;     ///< The row stride of an ND source.
  int64_t offset = 0;    ///< Where in the source the tile's first element is.
  BlockWidth c0;
};

/// `tile` with `n_ceil` and `d_ceil` set to its real extents, rounded up to whole fractals.
Tile PadToFractals(TileCopy copy, Tile tile, DType dtype);

/// The shape that `CopyTile` writes: [n_actual, d_actual] for ND, [d_ceil / C0, n_ceil, C0] for NZ
/// and [n_ceil / C0, d_ceil, C0] for ZN.
Dims TileShape(TileCopy copy, const Tile& tile, DType dtype);

/// Copies one tile of `source`, which is dense and is read as a flat array from `tile.offset` on.
/// `output` has as many elements as `TileShape`. With r < n_actual and c < d_actual:
///
///     kNdToNd  output[r * d_actual + c]                     = source[r * d_val + c]
///     kNdToNz  output[(c / C0 * n_ceil + r) * C0 + c % C0]  = source[r * d_val + c], else 0
///     kNdToZn  output[(r / C0 * d_ceil + c) * C0 + r % C0]  = source[r * d_val + c], else 0
///     kNzToNz  output[(s * n_ceil + r) * C0 + j]            = source[(s * n_val + r) * C0 + j]
///              for s < d_ceil / C0, r < n_ceil and j < C0, the source's padding included
///
/// To pack an NZ tile with no rows of padding, pass n_ceil = n_actual. A tile that reaches past the
/// end of `source` is refused, as is one that crosses the edge of a row or strip which the shape of
/// `source` shows.
void CopyTile(TileCopy copy, const ConstTensorView& source, const Tile& tile,
              const TensorView& output, const Context& context = {});

/// These plan a call without running it. Addresses may be null, and the device need not be present.
/// `plain` is the ND tensor: the input of a conversion to `layout`, or the output of one from it.
MovePlan PlanToLayout(Layout layout, const ConstTensorView& plain, BlockWidth c0 = {},
                      const Context& context = {});
MovePlan PlanFromLayout(Layout layout, const ConstTensorView& plain, BlockWidth c0 = {},
                        const Context& context = {});
MovePlan PlanCopyTile(TileCopy copy, const Tile& tile, DType dtype, const Context& context = {});

}  // namespace tegula

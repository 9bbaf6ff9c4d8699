#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "copy/cpu/transpose.cc"
#include <hwy/foreach_target.h>  // Must precede highway.h.
#include <hwy/highway.h>

#include "copy/cpu/copy.h"
#include "core/dtype.h"
#include "runtime/simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace tegula::cpu::HWY_NAMESPACE {
namespace {

// Rows of a strided source are beyond the hardware's prefetcher.
constexpr int64_t kPrefetchRows = 32;
constexpr int64_t kMaxPrefetchedRowBytes = 512;

// Reads 16 bytes from each of a vector's worth of rows, and writes the first `columns` columns.
template <class T>
HWY_INLINE void TransposeTile(const std::byte* from, int64_t from_stride, int64_t columns,
                              std::byte* to, int64_t to_stride) {
  constexpr int64_t kSide = 16 / sizeof(T);
  Vec<T> tile[kSide];
  TEGULA_UNROLL
  for (int64_t i = 0; i < kSide; ++i) {
    tile[i] =
        LoadBlocks(Tag<T>(), [&](int block) { return from + (block * kSide + i) * from_stride; });
  }
  TransposeBlocks(tile);
  TEGULA_UNROLL
  for (int64_t i = 0; i < kSide; ++i) {
    if (i < columns) StoreAt(tile[i], to + i * to_stride);
  }
}

// How many of the first rows may be read 16 bytes wide without leaving the source.
int64_t RowsSafeToLoad(int64_t rows, int64_t row_bytes, int64_t stride) {
  if (row_bytes >= 16) return rows;
  return stride > 0 ? rows - DivCeil(16 - row_bytes, stride) : 0;
}

template <class T>
void TransposeOf(const std::byte* from, int64_t from_stride, int64_t rows, int64_t columns,
                 std::byte* to, int64_t to_stride) {
  constexpr int64_t kSize = sizeof(T);
  const int64_t row_bytes = columns * kSize;
  const int64_t width = std::min(columns, 16 / kSize);
  const int64_t safe_rows = RowsSafeToLoad(rows, row_bytes, from_stride);
  const int64_t tiled_rows = safe_rows < kLanes<T> ? 0 : safe_rows;
  const bool prefetch = std::abs(from_stride) >= kCacheLine && row_bytes <= kMaxPrefetchedRowBytes;

  // The last tile in each direction overlaps the one before it.
  for (int64_t next_row = 0; next_row < tiled_rows; next_row += kLanes<T>) {
    const int64_t r = std::min(next_row, tiled_rows - kLanes<T>);
    for (int64_t i = 0; prefetch && i < kLanes<T>; ++i) {
      const int64_t ahead = (r + i + std::max(kPrefetchRows, kLanes<T>)) * from_stride;
      for (int64_t at = 0; at < row_bytes; at += kCacheLine) PrefetchAt(from, ahead + at);
      PrefetchAt(from, ahead + row_bytes - 1);
    }
    for (int64_t next_column = 0; next_column < columns; next_column += width) {
      const int64_t c = std::min(next_column, columns - width);
      TransposeTile<T>(from + r * from_stride + c * kSize, from_stride, width,
                       to + c * to_stride + r * kSize, to_stride);
    }
  }
  for (int64_t c = 0; c < columns; ++c) {
    for (int64_t r = tiled_rows; r < rows; ++r) {
      std::memcpy(to + c * to_stride + r * kSize, from + r * from_stride + c * kSize, kSize);
    }
  }
}

}  // namespace

void Transpose(int64_t element_size, const std::byte* from, int64_t from_stride, int64_t rows,
               int64_t columns, std::byte* to, int64_t to_stride) {
  WithWidth(element_size,
            [&]<class T>(T) { TransposeOf<T>(from, from_stride, rows, columns, to, to_stride); });
}

}  // namespace tegula::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tegula::cpu {

HWY_EXPORT(Transpose);

void Transpose(int64_t element_size, const std::byte* from, int64_t from_stride, int64_t rows,
               int64_t columns, std::byte* to, int64_t to_stride) {
  HWY_DYNAMIC_DISPATCH(Transpose)(element_size, from, from_stride, rows, columns, to, to_stride);
}

}  // namespace tegula::cpu
#endif

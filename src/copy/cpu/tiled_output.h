// Writes an output that a kernel can only make a tile at a time, several rows at once.
#pragma once

#include <cstddef>
#include <cstdint>

#include "copy/plan.h"

namespace tegula::cpu {

// Part of one row-major matrix of bytes.
struct ByteTile {
  std::byte* data;
  int64_t pitch;
  int64_t rows;
  int64_t row_bytes;  // Of the whole matrix.
  int64_t begin;      // The tile's columns.
  int64_t end;
};

// Streams a tile from a stage that starts with its first column. Each row's range moves on to the
// next cache line boundary, so that neighbouring tiles meet there and every line is written whole.
// The stage must hold that overhang. The stores are not flushed.
void StreamTile(const std::byte* stage, int64_t stage_pitch, const ByteTile& tile);

}  // namespace tegula::cpu

#include "copy/cpu/shuffle_program.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

namespace tegula::cpu {
namespace {

// Working out a tile costs about as much as writing a hundred, so small outputs get small tiles.
constexpr int64_t kOutputPerTileByte = 1024;
constexpr int64_t kMinTileBytes = 256;
constexpr int64_t kFullTileBytes = 2048;

constexpr int64_t kPrefetchBytes = 4096;

// Appends `extent` - 1 copies of the first `count` offsets, each `stride` further on.
int64_t Repeat(int64_t* offsets, int64_t count, int64_t extent, int64_t stride) {
  for (int64_t done = 1; done < extent; done *= 2) {
    const int64_t added = std::min(done, extent - done) * count;
    for (int64_t i = 0; i < added; ++i) offsets[done * count + i] = offsets[i] + done * stride;
  }
  return count * extent;
}

// How many blocks make a tile. Where it can, that is a whole number of vectors.
int64_t BlocksPerTile(int64_t block_bytes, int64_t wanted_bytes, int64_t vector_bytes) {
  const int64_t blocks = wanted_bytes / block_bytes;
  const int64_t period = StepsToAlign(block_bytes, vector_bytes);
  if (period <= blocks) return blocks / period * period;
  return period * block_bytes <= 2 * wanted_bytes ? period : blocks;
}

}  // namespace

ShuffleProgram::ShuffleProgram(const Source& source, int64_t vector_bytes, int64_t aligned_at) {
  static_assert(2 * kFullTileBytes <= kMaxTileBytes);
  const Axes& axes = source.axes;
  const int64_t wanted_bytes = std::clamp(source.size() * source.element_size / kOutputPerTileByte,
                                          kMinTileBytes, kFullTileBytes);
  int64_t offsets[kMaxTileBytes];  // Where each byte of a tile comes from.
  std::iota(offsets, offsets + source.element_size, 0);
  int64_t block_bytes = source.element_size;
  for (outer_rank = axes.rank() - 1; outer_rank > 0; --outer_rank) {
    const Axis& axis = axes[outer_rank];
    if (block_bytes * axis.extent > wanted_bytes) break;
    block_bytes = Repeat(offsets, block_bytes, axis.extent, axis.in_stride);
  }
  const Axis& axis = axes[outer_rank];
  const int64_t blocks =
      std::min(axis.extent, BlocksPerTile(block_bytes, wanted_bytes, vector_bytes));
  tile_bytes = Repeat(offsets, block_bytes, blocks, axis.in_stride);
  tile_stride = blocks * axis.in_stride;
  if (const int64_t step = std::abs(tile_stride); step <= 2 * tile_bytes) {
    prefetched.begin = tile_stride > 0 ? kPrefetchBytes : -kPrefetchBytes - step;
    prefetched.end = prefetched.begin + step;
  }
  segment_bytes = axis.extent * block_bytes;

  // If every tile starts equally far from a boundary, a short first step aligns the others.
  const bool keeps_phase =
      tile_bytes % vector_bytes == 0 && (outer_rank == 0 || segment_bytes % vector_bytes == 0);
  const int64_t head = keeps_phase ? aligned_at : 0;
  steps.reserve(tile_bytes / vector_bytes + 2);
  indices.reserve(tile_bytes / vector_bytes + 2);
  AddSteps(offsets, head, vector_bytes);
  AddSteps(offsets + head, tile_bytes - head, vector_bytes);
}

void ShuffleProgram::AddSteps(const int64_t* offsets, int64_t count, int64_t vector_bytes) {
  const int64_t window = ShuffleWindow(vector_bytes);
  while (count > 0) {
    int64_t low = offsets[0];
    int64_t high = low;
    int64_t bytes = 1;
    for (; bytes < count && offsets[bytes] > high - window && offsets[bytes] < low + window;
         ++bytes) {
      low = std::min(low, offsets[bytes]);
      high = std::max(high, offsets[bytes]);
    }
    // What does not fill a vector is left to the next step, unless that starts a short row again.
    const bool starts_again = bytes < count && offsets[bytes] < low && bytes < 2 * vector_bytes;
    if (bytes > vector_bytes && bytes < count && !starts_again) bytes -= bytes % vector_bytes;
    steps.push_back({low, bytes});
    windows = {std::min(windows.begin, low), std::max(windows.end, low + window)};
    for (int64_t at = 0; at < bytes; at += vector_bytes) {
      std::transform(offsets + at, offsets + std::min(at + vector_bytes, bytes),
                     indices.emplace_back().lanes,
                     [low](int64_t offset) { return static_cast<uint8_t>(offset - low); });
    }
    offsets += bytes;
    count -= bytes;
  }
}

}  // namespace tegula::cpu

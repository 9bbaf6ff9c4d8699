#include "copy/cpu/shuffle_program.h"

#include <algorithm>
#include <numeric>

namespace tegula::cpu {
namespace {

// Working out a tile costs about as much as writing a hundred, so small outputs get small tiles.
constexpr int64_t kOutputPerTileByte = 1024;
constexpr int64_t kMinTileBytes = 256;
constexpr int64_t kFullTileBytes = 2048;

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
  const int64_t period = vector_bytes / std::gcd(vector_bytes, block_bytes);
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
  segment_bytes = axis.extent * block_bytes;

  // If every tile starts equally far from a boundary, a short first step aligns the others.
  const bool keeps_phase =
      tile_bytes % vector_bytes == 0 && (outer_rank == 0 || segment_bytes % vector_bytes == 0);
  int64_t longest =
      keeps_phase && aligned_at % vector_bytes != 0 ? aligned_at % vector_bytes : vector_bytes;
  const int64_t window = ShuffleWindow(vector_bytes);
  steps.reserve(tile_bytes / window + 2);
  indices.reserve(tile_bytes / window + 2);
  for (int64_t to = 0, end = 0; to < tile_bytes; to = end, longest = vector_bytes) {
    int64_t low = offsets[to];
    int64_t high = low;
    for (const int64_t limit = std::min(to + longest, tile_bytes); end < limit; ++end) {
      if (std::max(high, offsets[end]) - std::min(low, offsets[end]) >= window) break;
      low = std::min(low, offsets[end]);
      high = std::max(high, offsets[end]);
    }
    steps.push_back({low, to});
    uint8_t* const lanes = indices.emplace_back().lanes;
    for (int64_t i = to; i < end; ++i) lanes[i - to] = static_cast<uint8_t>(offsets[i] - low);
    windows = {std::min(windows.begin, low), std::max(windows.end, low + window)};
  }
  steps.push_back({0, tile_bytes});
}

}  // namespace tegula::cpu

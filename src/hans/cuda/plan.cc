#include "hans/cuda/plan.h"

#include <algorithm>

#include "hans/backends.h"
#include "runtime/cuda.h"

namespace tegula::hans::cuda {
namespace {

// Long segments have fewer carries to work out, so they are as long as keeps the card full.
int SegmentTiles(int64_t groups) {
  constexpr int64_t kWantedBlocks = 8 * tegula::cuda::kPlannedMultiprocessors;
  const int64_t tiles = RoundUp(groups / kSlots / kWantedBlocks, kBatchTiles);
  return static_cast<int>(std::clamp<int64_t>(tiles, kBatchTiles, kMaxSegmentTiles));
}

int64_t MarkBlocks(int64_t tiles) { return DivCeil(tiles * kMaxMeanTileRows, kMarkBlockRows); }

}  // namespace

// A decoder's scratch is sized before its header is read, so these hold for any core count.
Scratch::Scratch(Carver& carver, int64_t groups) {
  const int64_t tiles = MaxTileEntries(groups);
  const int64_t segments = tiles / SegmentTiles(groups) + kMaxCores;
  const int64_t mark_blocks = MarkBlocks(tiles) + kMaxCores;
  report = carver.Take<Report>(1);
  ranks = carver.Take<ByteTable>(1);
  widths = carver.Take<uint8_t>(tiles * kSlots);
  rows = carver.Take<TileRows>(tiles);
  sums = carver.Take<int32_t>((segments + kMaxCores) * kSlots);
  carries = carver.Take<Lanes>(segments * kTileThreads);
  kept = carver.Take<uint8_t>(segments * kSlots);
  trailers = carver.Take<Lanes>(kMaxCores * kTileThreads);
  width_rows = carver.Take<int32_t>(tiles);
  marks = carver.Take<uint32_t>(mark_blocks * kMarkBlockRows / kMarkWordRows);
  mark_counts = carver.Take<int32_t>(mark_blocks);
}

Work::Work(const Layout& layout, const Scratch& scratch, std::string_view route)
    : layout(layout),
      scratch(scratch),
      tiles(static_cast<int>(layout.geometry.MaxTiles())),
      segment_tiles(route.empty() ? SegmentTiles(layout.geometry.groups) : kMaxSegmentTiles),
      segments(static_cast<int>(DivCeil(tiles, segment_tiles))),
      mark_blocks(static_cast<int>(MarkBlocks(tiles))) {}

size_t WorkspaceBytes(int64_t groups) {
  Carver carver;
  const Scratch scratch(carver, groups);
  return carver.bytes();
}

}  // namespace tegula::hans::cuda

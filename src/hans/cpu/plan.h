// How a CPU call is shared among threads, and the index that lets several share one core.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "core/workspace.h"
#include "hans/cpu/kernels.h"
#include "runtime/cpu.h"

namespace tegula::hans::cpu {

struct Plan {
  int threads;
  int segments_per_core;  // Above 1, the streams are indexed first.
  bool bypass_cache;
};

Plan MakePlan(const Geometry& geometry, int element_size, std::string_view route);

// Tiles [begin, end) of a core.
struct Segment {
  int64_t begin;
  int64_t end;

  // Part `index` of `parts` even ones.
  static Segment Part(int64_t tiles, int64_t index, int64_t parts) {
    return {tiles * index / parts, tiles * (index + 1) / parts};
  }

  // Its groups, of those in `whole`.
  Run In(Run whole) const {
    const int64_t first = std::min(begin * kSlots, whole.groups);
    return {whole.first + first, std::min(end * kSlots, whole.groups) - first};
  }
};

inline Run CodedRun(const Layout& layout, int core) {
  return {layout.geometry.FirstGroup(core), layout.streams[core].groups};
}

inline Run SpilledRun(const Layout& layout, int core) {
  return {layout.geometry.FirstGroup(core) + layout.streams[core].groups,
          layout.SpilledGroups(core)};
}

// Calls run(core, part) for each part of each core.
template <class Fn>
void ForEachSegment(const Plan& plan, const Geometry& geometry, const Fn& run) {
  const int parts = plan.segments_per_core;
  tegula::cpu::ParallelFor(geometry.cores * parts, plan.threads, [&](int64_t task, int) {
    run(static_cast<int>(task / parts), static_cast<int>(task % parts));
  });
}

// Calls run(groups, offset in var) for pieces that cover what is not coded.
template <class Fn>
void ForEachSpill(const Plan& plan, const Layout& layout, const Fn& run) {
  if (layout.SpilledElements() == 0) return;
  ForEachSegment(plan, layout.geometry, [&](int core, int part) {
    const Run spilled = SpilledRun(layout, core);
    const Run piece = Segment::Part(spilled.Tiles(), part, plan.segments_per_core).In(spilled);
    run(piece, layout.streams[core].var_offset + (piece.first - spilled.first) * kLanes);
  });
}

// What the widths imply for each tile of a core.
struct CoreIndex {
  SlotBytes* widths;
  SlotBytes* bits_after;
  int32_t* end_rows;

  SlotBytes BitsBefore(int64_t tile) const {
    return tile == 0 ? SlotBytes{} : bits_after[tile - 1];
  }
  int64_t FirstRow(int64_t tile) const { return tile == 0 ? 0 : end_rows[tile - 1]; }
};

class Index {
 public:
  Index(Carver& carver, int64_t groups)
      : all_{carver.Take<SlotBytes>(MaxTileEntries(groups)),
             carver.Take<SlotBytes>(MaxTileEntries(groups)),
             carver.Take<int32_t>(MaxTileEntries(groups))} {}

  CoreIndex Of(const Geometry& geometry, int core) const {
    const int64_t first = core * geometry.MaxTiles();
    return {all_.widths + first, all_.bits_after + first, all_.end_rows + first};
  }

 private:
  CoreIndex all_;
};

}  // namespace tegula::hans::cpu

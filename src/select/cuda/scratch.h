// What the kernels of the bracket route hand to each other in the workspace.
#pragma once

#include <cstddef>
#include <cstdint>

#include "core/workspace.h"
#include "select/cuda/plan.h"

namespace tegula::cuda {

using Counter = unsigned long long;  // What 64-bit atomics take.

// Where an element lies against the two pivots. The band is strictly between them, so heavy ties
// cannot fill it. NaNs are also counted wherever their key puts them.
enum Zone : int { kLowTies, kBand, kHighTies, kNans, kBelow, kZoneCount };

// The keys that may still be the answer: those from `first` to `first + span`.
struct Search {
  int64_t first;
  uint64_t span;
  int64_t rank;  // Among them.
  int64_t zone;  // That holds them, or kAnyZone to search the input itself.
};
inline constexpr int kAnyZone = kZoneCount;

struct Bracket {
  int64_t low;  // The pivots, as keys.
  int64_t high;
  Counter counts[kZoneCount];
};

struct SliceState {
  Bracket bracket;
  Search search;     // Carried between the launches of a team.
  unsigned arrived;  // Members of the team that have done the present step.
};

// Lets the answer's position be found by reading one tile again.
struct TileRecord {
  uint32_t band_start;      // Where the tile's keys lie in the band, in no order.
  uint16_t counts[kBelow];  // Of each zone before kBelow.
};

struct Scratch {
  SliceState* states;
  TileRecord* records;
  Counter* histograms;  // Of teams.
  std::byte* bands;
};

inline Scratch CarveScratch(Carver& carver, const SelectProblem& problem, const BracketPlan& plan) {
  const int64_t slices = problem.slice_count;
  return {carver.Take<SliceState>(slices), carver.Take<TileRecord>(slices * plan.tiles),
          carver.Take<Counter>(plan.team > 1 ? slices * kRadixBins : 0),
          carver.Take<std::byte>(slices * plan.band_capacity * problem.element_size)};
}

}  // namespace tegula::cuda

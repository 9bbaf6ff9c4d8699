// How a selection runs on a card. Planning needs neither a card nor nvcc.
#pragma once

#include <cstdint>
#include <string_view>

#include "select/problem.h"

namespace tegula::cuda {

enum class Route {
  kNetwork,  // A thread sorts a tiny slice.
  kWarp,     // Some lanes of a warp hold a slice in registers.
  kBlock,    // The warps of a block hold one slice, or several neighbours, in registers.
  kBracket,  // A sample brackets the rank, one pass keeps what lies between, and radix select ends.
  kRadix,    // What kBracket does where its bracket fails: radix select on the whole slice.
};

inline constexpr int kVectorBytes = 16;
inline constexpr int kHeld = 32;  // Elements that a thread holds: one for each bit of a mask.
inline constexpr int kMaxNetworkLength = 16;
inline constexpr int kSmallBlockThreads = 128;  // Of the network and warp routes.
inline constexpr int kMinSample = 2048;         // And so the shortest slice of the bracket route.
inline constexpr int kMaxTileThreads = 512;
inline constexpr int kMaxRadixThreads = 1024;
inline constexpr int kRadixBits = 11;
inline constexpr int kRadixBins = 1 << kRadixBits;

// The register file limits how many threads of one block can each hold kHeld elements.
TEGULA_HOST_DEVICE constexpr int MaxHoldingThreads(int64_t element_size) {
  return element_size == 8 ? 512 : 1024;
}

// A block takes `slices` neighbouring slices (a power of two), each with `parts` threads.
struct BlockShape {
  int slices = 1;
  int parts = 1;

  TEGULA_HOST_DEVICE int threads() const { return slices * parts; }
  TEGULA_HOST_DEVICE int capacity() const { return parts * kHeld; }
};

// What the bracket and radix routes add to a plan.
struct BracketPlan {
  int64_t tiles = 0;  // In a slice. A tile is one block's share of it.

  BlockShape sample;
  int sample_rank = 0;  // Where the rank falls in a sample without NaNs.
  int margin = 0;       // Sample ranks from there to each pivot.
  int64_t band_capacity = 0;

  int radix_threads = 0;
  int team = 1;  // Blocks that share one slice's radix select.
};

struct Plan {
  Route route = Route::kNetwork;
  BlockShape block;
  BracketPlan bracket;
};

// `route` is empty or one of SelectRoutes(problem).
Plan MakePlan(const SelectProblem& problem, std::string_view route);

// How many slices a block should take together to use the memory that it touches.
int Neighbours(const SelectProblem& problem);

// Whole warps that hold `length` elements of each of as many neighbours as fit.
BlockShape HoldingShape(const SelectProblem& problem, int64_t length, int max_threads);

// Whether each slice is one ascending run of memory.
inline bool HasDenseSlices(const SelectProblem& problem) {
  return problem.slice.rank() == 1 && problem.slice[0].in_stride == problem.element_size;
}

}  // namespace tegula::cuda

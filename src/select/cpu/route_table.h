// Which CPU route serves a problem.
#pragma once

#include <string_view>

#include "runtime/cpu.h"
#include "select/problem.h"

namespace tegula::cpu {

enum class SelectRoute {
  kExtreme,    // k at either end: one pass for the least or greatest.
  kLanes,      // A slice in each byte lane.
  kRow,        // A slice across all the lanes.
  kFilter,     // One pass keeps the elements between two sampled pivots; then as kRow.
  kThreshold,  // One pass keeps the elements that may be among the first k; then as kSort.
  kSort,       // A radix sort of each slice.
};

// In the order of SelectRoute.
inline constexpr std::string_view kRouteNames[] = {"extreme", "lanes",     "row",
                                                   "filter",  "threshold", "sort"};

// How the slices lie in memory, which decides how a route loads them.
enum class Access {
  kRows,         // The elements of a slice are adjacent.
  kColumns,      // Slices are adjacent: element j of one is next to element j of the next.
  kInterleaved,  // As kColumns, in many small gapless blocks, each too narrow to fill the lanes.
  kScattered,    // Anything else.
};

// The most slices that are staged together, and the most filters that share a pass.
inline constexpr int64_t kMaxStagedSlices = 64;

Access AccessOf(const SelectProblem& problem, const CpuDescription& cpu);
bool IsEligible(SelectRoute route, const SelectProblem& problem);
SelectRoute ChooseRoute(const SelectProblem& problem, Access access);

}  // namespace tegula::cpu

// The plan of a selection on the CPU: a pure function of the problem and the machine.
#pragma once

#include <cstdint>
#include <string_view>

#include "runtime/cpu.h"
#include "select/problem.h"

namespace tegula::cpu {

enum class SelectRoute {
  kExtreme,  // k at either end: one pass for the least or greatest.
  kLanes,    // A slice in each byte lane.
  kRow,      // A slice across all the lanes.
  kFilter,   // One pass keeps the elements between two sampled pivots; then as kRow.
};

inline constexpr SelectRoute kSelectRoutes[] = {SelectRoute::kExtreme, SelectRoute::kLanes,
                                                SelectRoute::kRow, SelectRoute::kFilter};

// How the slices lie in memory, which decides how a route loads them.
enum class Access {
  kRows,         // The elements of a slice are adjacent.
  kColumns,      // Slices are adjacent: element j of one is next to element j of the next.
  kInterleaved,  // As kColumns, in many small gapless blocks, each too narrow to fill the lanes.
  kScattered,    // Anything else.
};

struct CpuSelectPlan {
  SelectRoute route;
  Access access;
  int threads;

  // A group is the slices that are loaded together, and a task is a run of groups.
  int64_t group_width = 1;
  int64_t group_count = 0;
  int64_t groups_per_task = 1;

  // kExtreme and kFilter read a slice in blocks. Under `split` the groups are too few to share out,
  // so they run one at a time and a task is a run of blocks.
  int64_t block_length;
  int64_t block_count = 1;
  int64_t blocks_per_task = 1;
  bool split = false;

  // kLanes only.
  int64_t lanes = 0;

  // kFilter only.
  int64_t sample_count = 0;
  int64_t band_capacity = 0;  // Elements kept from one slice.

  int64_t task_count() const { return DivCeil(group_count, groups_per_task); }
  int64_t tasks_per_slice() const { return DivCeil(block_count, blocks_per_task); }
};

// The most slices in a group of the row and filter routes.
inline constexpr int64_t kMaxStagedSlices = 64;

// `forced` is empty, or the name of a route that is eligible.
CpuSelectPlan PlanSelect(const SelectProblem& problem, const CpuDescription& cpu,
                         std::string_view forced);

std::string_view NameOf(SelectRoute route);
bool IsEligible(SelectRoute route, const SelectProblem& problem);

}  // namespace tegula::cpu

#include "select/cpu/plan.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "select/cpu/planes.h"
#include "select/cpu/sampling.h"

namespace tegula::cpu {
namespace {

using enum SelectRoute;
using enum Access;

constexpr int64_t kKiB = 1024;
constexpr int64_t kMiB = 1024 * kKiB;
constexpr int64_t kAny = std::numeric_limits<int64_t>::max();

// Capacities. With them no route needs more than 8 MiB a thread and an eighth of the input.
constexpr int64_t kMaxLanesLength = 8192;
constexpr int64_t kMaxRowBytes = 2 * kMiB;
constexpr int64_t kMaxInterleavedBytes = 16 * kKiB;  // Of one block.
constexpr int64_t kMinFilterLength = 256;            // Room for a sample.

struct RouteRule {
  SelectRoute route;
  std::optional<Access> access;
  int64_t min_slices;
  int64_t min_length;
  std::array<int64_t, 4> max_length;  // For elements of 1, 2, 4 and 8 bytes.
};

// The first eligible row that matches wins. Rows decide speed only.
constexpr RouteRule kRules[] = {
    {kExtreme, {}, 0, 64, {kAny, kAny, kAny, kAny}},
    {kLanes, kRows, 16, 0, {768, 768, 512, 256}},
    {kLanes, kColumns, 16, 0, {8192, 4096, 2048, 1024}},
    {kLanes, kInterleaved, 16, 0, {kAny, kAny, kAny, kAny}},
    {kLanes, kScattered, 16, 0, {256, 256, 256, 256}},
    {kRow, {}, 0, 0, {65536, 65536, 16384, 8192}},
    {kFilter, {}, 0, 0, {kAny, kAny, kAny, kAny}},
};

Access AccessOf(const SelectProblem& problem, const CpuDescription& cpu) {
  const int64_t size = problem.element_size;
  const Axis along = problem.slice.inner();
  const Axis across = problem.batch.inner();
  if (problem.slice.rank() > 1) return kScattered;
  if (along.in_stride == size) return kRows;
  if (across.in_stride != size) return problem.slice_length == 1 ? kRows : kScattered;
  const bool small_blocks = across.extent < cpu.vector_bytes &&
                            along.in_stride == across.extent * size &&
                            along.extent * along.in_stride <= kMaxInterleavedBytes;
  return small_blocks && problem.slice_count / across.extent > across.extent ? kInterleaved
                                                                             : kColumns;
}

// How many slices could share the lanes of a vector.
int64_t SlicesSideBySide(const SelectProblem& problem, Access access) {
  const int64_t inner = problem.batch.inner().extent;
  if (access == kColumns) return inner;
  return access == kInterleaved ? problem.slice_count / inner : problem.slice_count;
}

SelectRoute ChooseRoute(const SelectProblem& problem, Access access, std::string_view forced) {
  const int width_class = std::countr_zero(static_cast<uint64_t>(problem.element_size));
  const auto matches = [&](const RouteRule& rule) {
    if (!forced.empty()) return forced == NameOf(rule.route);
    return rule.access.value_or(access) == access && problem.slice_length >= rule.min_length &&
           problem.slice_length <= rule.max_length[width_class] &&
           SlicesSideBySide(problem, access) >= rule.min_slices && IsEligible(rule.route, problem);
  };
  return std::ranges::find_if(kRules, matches)->route;
}

// A thread takes some 10 us to wake, so it needs about that much work.
constexpr int64_t kMinThreadBytes = 256 * kKiB;
constexpr int64_t kTaskBytes = 512 * kKiB;

// A short slice costs as much as this many more bytes of input.
constexpr int64_t kSliceOverheadBytes = 16;

int64_t SliceCost(const SelectProblem& problem) {
  return problem.slice_length * problem.element_size + kSliceOverheadBytes;
}

// Rounds `width` so that the groups of a run of `extent` slices come out even.
int64_t EvenWidth(int64_t width, int64_t extent, int64_t multiple) {
  return RoundUp(DivCeil(extent, DivCeil(extent, std::max(width, multiple))), multiple);
}

void TileLanes(const SelectProblem& problem, const CpuDescription& cpu, CpuSelectPlan& plan) {
  constexpr int64_t kTileBytes = 256 * kKiB;
  constexpr int64_t kTileRowBytes = 1024;
  const int64_t inner = problem.batch.inner().extent;
  plan.lanes = cpu.vector_bytes;
  if (plan.access == kColumns) {
    const int64_t width =
        std::min(kTileBytes / problem.slice_length, kTileRowBytes) / problem.element_size;
    plan.group_width =
        EvenWidth(std::max(width / plan.lanes * plan.lanes, kCacheLine / problem.element_size),
                  inner, plan.lanes);
  } else {
    plan.group_width = plan.lanes * (plan.access == kInterleaved ? inner : 1);
  }
}

// How many strided slices to stage together, so that the cache lines they share are read once.
int64_t StagedWidth(const SelectProblem& problem, int64_t bytes_per_slice, int64_t budget) {
  constexpr int64_t kRunBytes = 128;
  const Axis across = problem.batch.inner();
  const int64_t sharing = kRunBytes / std::max<int64_t>(across.in_stride, 1);
  return EvenWidth(std::min({sharing, kMaxStagedSlices, budget / bytes_per_slice}), across.extent,
                   1);
}

void TileRows(const SelectProblem& problem, CpuSelectPlan& plan) {
  const int64_t slice_bytes = problem.slice_length * problem.element_size;
  plan.group_width = plan.access == kRows ? EvenWidth(kMinThreadBytes / SliceCost(problem),
                                                      problem.batch.inner().extent, 1)
                                          : StagedWidth(problem, slice_bytes, kMaxRowBytes);
}

void TileFilter(const SelectProblem& problem, CpuSelectPlan& plan) {
  const int64_t size = problem.element_size;
  const auto length = static_cast<double>(problem.slice_length);
  // A larger sample narrows the band. This balances the cost of the two.
  const double samples = 0.15 * std::cbrt(length * length);
  plan.sample_count = static_cast<int64_t>(samples) + 1;
  const double gaps =
      kTieAllowance * (kPivotDeviations * std::sqrt(samples) + 7);  // Between the pivots, at most.
  const double band = (gaps + 4 * std::sqrt(gaps)) * length / samples;
  plan.band_capacity = std::min(problem.slice_length, static_cast<int64_t>(band));

  const int64_t input_bytes = problem.slice_count * problem.slice_length * size;
  plan.group_width = plan.access == kRows ? 1
                                          : StagedWidth(problem, plan.band_capacity * size,
                                                        3 * kMiB + input_bytes / 16 / plan.threads);

  // One block is read twice, so it must be a small part of the slice. But a transposed tensor needs
  // a block of many rows to use whole cache lines.
  const int64_t block_bytes = problem.slice.rank() > 1 ? 2 * kMiB
                              : plan.access == kRows   ? 256 * kKiB
                                                       : 256 * kKiB / plan.group_width;
  const int64_t parts = problem.slice.rank() > 1 ? 4 : 16;
  plan.block_length =
      RoundUp(std::min(DivCeil(problem.slice_length, parts), block_bytes / size), kMaxVectorBytes);
}

}  // namespace

std::string_view NameOf(SelectRoute route) {
  constexpr std::string_view kNames[] = {"extreme", "lanes", "row", "filter"};
  return kNames[static_cast<int>(route)];
}

bool IsEligible(SelectRoute route, const SelectProblem& problem) {
  const int64_t length = problem.slice_length;
  const bool flat = problem.slice.rank() == 1;
  switch (route) {
    case kExtreme:
      return flat && problem.slice.inner().in_stride == problem.element_size &&
             problem.rule.nans == NanRule::kNone &&
             (problem.rule.rank == 0 || problem.rule.rank == length - 1);
    case kLanes:
      return flat && length <= kMaxLanesLength;
    case kRow:
      return length * problem.element_size <= kMaxRowBytes;
    case kFilter:
      return length >= kMinFilterLength;
  }
  return false;
}

CpuSelectPlan PlanSelect(const SelectProblem& problem, const CpuDescription& cpu,
                         std::string_view forced) {
  const Access access = AccessOf(problem, cpu);
  CpuSelectPlan plan{ChooseRoute(problem, access, forced), access};
  const double cost =
      static_cast<double>(problem.slice_count) * static_cast<double>(SliceCost(problem));
  plan.threads = static_cast<int>(std::clamp<double>(cost / kMinThreadBytes, 1, cpu.threads));
  plan.block_length = problem.slice_length;
  if (problem.slice_count == 0) return plan;

  if (plan.route == kLanes) {
    TileLanes(problem, cpu, plan);
  } else if (plan.route == kFilter) {
    TileFilter(problem, plan);
  } else {
    TileRows(problem, plan);
  }

  // Only the lanes route lets a group run on from one run of the batch into the next.
  const int64_t run = plan.route == kLanes && access != kColumns ? problem.slice_count
                                                                 : problem.batch.inner().extent;
  plan.group_count = problem.slice_count / run * DivCeil(run, plan.group_width);
  const int64_t group_cost = std::min(plan.group_width, run) * SliceCost(problem);
  const int64_t task_bytes = std::clamp<int64_t>(
      static_cast<int64_t>(std::min(cost / (4 * plan.threads), double{kTaskBytes})), 1, kTaskBytes);
  plan.groups_per_task = plan.threads == 1 ? plan.group_count : DivCeil(task_bytes, group_cost);

  const bool streams = plan.route == kExtreme || plan.route == kFilter;
  plan.split =
      streams && plan.threads > 1 && plan.group_count < 4 * plan.threads &&
      group_cost >= 2 * kMinThreadBytes * std::min<int64_t>(plan.group_count, plan.threads);
  if (plan.split && plan.route == kExtreme)
    plan.block_length = DivCeil(task_bytes, problem.element_size);
  plan.block_count = DivCeil(problem.slice_length, plan.block_length);
  plan.blocks_per_task =
      plan.split
          ? std::max<int64_t>(
                1, task_bytes / (plan.group_width * plan.block_length * problem.element_size))
          : plan.block_count;
  if (plan.split && plan.route == kExtreme) plan.blocks_per_task = 1;
  plan.threads = static_cast<int>(
      std::min<int64_t>(plan.threads, plan.split ? plan.tasks_per_slice() : plan.task_count()));
  return plan;
}

}  // namespace tegula::cpu

#include "select/cpu/plan.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <optional>

#include "select/cpu/sampling.h"

namespace tegula::cpu {
namespace {

using enum SelectRoute;
using enum Access;

constexpr int64_t kKiB = 1024;
constexpr int64_t kMiB = 1024 * kKiB;
constexpr int64_t kAny = std::numeric_limits<int64_t>::max();

// Capacities. With them no route needs more than 8 MiB a thread and an eighth of the input.
constexpr int64_t kMaxLanesLength = 32'000;    // Lanes count in 16 bits.
constexpr int64_t kMaxLanesBytes = 96 * kKiB;  // Of one slice.
constexpr int64_t kMaxRowBytes = 2 * kMiB;
constexpr int64_t kMaxInterleavedBytes = 16 * kKiB;  // Of one block.
constexpr int64_t kMinFilterLength = 256;            // Room for a sample.

// With fewer slices side by side, too many lanes are empty.
constexpr int64_t kMinLanes = 12;

struct RouteRule {
  SelectRoute route;
  std::optional<Access> access;
  int64_t min_slices;
  int64_t min_length;
  std::array<int64_t, 4> max_length;  // For elements of 1, 2, 4 and 8 bytes.
};

// The first eligible row that matches wins. Rows decide speed only. The lengths are crossovers
// measured by bench/select_routes.py on Zen 5, and hold within a factor of two for AVX2. The
// timings beside them are for float32 in ns an element: this row's route, then the next.
constexpr RouteRule kRules[] = {
    {kExtreme, {}, 0, 0, {kAny, kAny, kAny, kAny}},
    {kLanes, kRows, kMinLanes, 0, {1000, 800, 480, 400}},  // 301: 0.25, 0.59; 768: 0.35, 0.32
    {kLanes, kColumns, 48, 0, {8192, 8192, kAny, kAny}},   // 8192: 0.47, 0.53
    {kLanes, kColumns, 0, 0, {400, 400, 300, 300}},
    {kLanes, kInterleaved, kMinLanes, 0, {kAny, kAny, kAny, kAny}},
    {kLanes, kScattered, kMinLanes, 0, {400, 400, 400, 400}},
    {kRow, {}, 0, 0, {49'152, 131'072, 65'536, 49'152}},  // 65,536: 0.28, 0.31; 2^18: 0.32, 0.25
    {kFilter, {}, 0, 0, {kAny, kAny, kAny, kAny}},
};

Access AccessOf(const SelectProblem& problem, const CpuDescription& cpu) {
  const int64_t size = problem.element_size;
  const Axis along = problem.slice.inner();
  const Axis across = problem.batch.inner();
  if (problem.slice.rank() > 1) return kScattered;
  if (along.in_stride == size) return kRows;
  if (across.in_stride != size) return along.extent == 1 ? kRows : kScattered;
  const bool small_gapless_blocks = across.extent < cpu.vector_bytes &&
                                    along.in_stride == across.extent * size &&
                                    along.extent * along.in_stride <= kMaxInterleavedBytes;
  if (small_gapless_blocks && problem.slice_count > across.extent * across.extent)
    return kInterleaved;
  return across.extent < kMinLanes ? kScattered : kColumns;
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

// Enough that a slow thread does not hold the others up, and few enough that threads seldom fault
// in the same huge page of an output.
constexpr int64_t kTasksPerThread = 8;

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

// Room for four standard deviations more than the gaps between the pivots should hold.
int64_t BandCapacity(int64_t length) {
  const auto samples = static_cast<double>(SampleCount(length));
  const double gaps = kTieAllowance * (2 * PivotMargin(samples, 0.5) + 1);
  const double share = std::min(1.0, (gaps + 4 * std::sqrt(gaps)) / samples);
  return static_cast<int64_t>(share * static_cast<double>(length));
}

void TileFilter(const SelectProblem& problem, CpuSelectPlan& plan) {
  const int64_t size = problem.element_size;
  plan.sample_count = SampleCount(problem.slice_length);
  plan.band_capacity = BandCapacity(problem.slice_length);
  if (plan.access != kRows) {
    const int64_t input_share =
        problem.slice_count * problem.slice_length * size / 16 / plan.threads;
    plan.group_width = StagedWidth(problem, plan.band_capacity * size, 3 * kMiB + input_share);
  }
  // One block is read twice, so it should be a small part of the slice. But the block of a
  // transposed tensor needs many of its rows to use whole cache lines.
  const bool flat = problem.slice.rank() == 1;
  const int64_t block_bytes = flat ? 256 * kKiB / plan.group_width : 2 * kMiB;
  const int64_t length = std::min(DivCeil(problem.slice_length, flat ? 16 : 4), block_bytes / size);
  plan.block_length = RoundUp(length, kMaxVectorBytes);
}

void CountGroups(const SelectProblem& problem, CpuSelectPlan& plan) {
  // Only lanes that are loaded one by one can run on from one run of the batch into the next.
  const bool runs_on = plan.route == kLanes && plan.access != kColumns;
  const int64_t run = runs_on ? problem.slice_count : problem.batch.inner().extent;
  plan.group_count = problem.slice_count / run * DivCeil(run, plan.group_width);
}

// Shares out groups if there are enough of them, and else the blocks of one group at a time.
void ShareOut(const SelectProblem& problem, CpuSelectPlan& plan) {
  const int64_t tasks = plan.threads == 1 ? 1 : plan.threads * kTasksPerThread;
  plan.split = (plan.route == kExtreme || plan.route == kFilter) && plan.threads > 1 &&
               plan.group_count < 4 * plan.threads &&
               plan.group_width * SliceCost(problem) >=
                   2 * kMinThreadBytes * std::min<int64_t>(plan.group_count, plan.threads);
  if (plan.split && plan.route == kExtreme)
    plan.block_length = DivCeil(problem.slice_length, tasks);
  plan.block_count = DivCeil(problem.slice_length, plan.block_length);
  plan.blocks_per_task = plan.split ? DivCeil(plan.block_count, tasks) : plan.block_count;
  plan.groups_per_task = plan.split ? 1 : DivCeil(plan.group_count, tasks);
  const int64_t shared = plan.split ? plan.tasks_per_slice() : plan.task_count();
  plan.threads = static_cast<int>(std::min<int64_t>(plan.threads, shared));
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
             length * problem.element_size >= kMaxVectorBytes &&
             problem.rule.nans == NanRule::kNone &&
             (problem.rule.rank == 0 || problem.rule.rank == length - 1);
    case kLanes:
      return flat && length <= kMaxLanesLength && length * problem.element_size <= kMaxLanesBytes;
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

  CountGroups(problem, plan);
  ShareOut(problem, plan);
  return plan;
}

}  // namespace tegula::cpu

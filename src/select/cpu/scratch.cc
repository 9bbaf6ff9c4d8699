#include "select/cpu/scratch.h"

#include <algorithm>

#include "select/cpu/planes.h"

namespace tegula::cpu {

int64_t StagePitch(const SelectProblem& problem, const CpuSelectPlan& plan) {
  return PlanePitch(plan.block_length * problem.element_size);
}

SelectScratch::SelectScratch(const SelectProblem& problem, const CpuSelectPlan& plan,
                             Carver& carver) {
  const int64_t size = problem.element_size;
  if (plan.route == SelectRoute::kExtreme) {
    winners = carver.Take<int64_t>(plan.split ? plan.tasks_per_slice() : 0);
    return;
  }
  if (plan.route == SelectRoute::kLanes) {
    const int64_t set_bytes = LaneSetBytes(problem.slice_length, plan.lanes, size);
    planes = {carver, plan.threads, plan.group_width / plan.lanes * set_bytes};
    return;
  }
  if (plan.access != Access::kRows) {
    stage = {carver, plan.threads, plan.group_width * StagePitch(problem, plan)};
  }
  if (plan.route == SelectRoute::kRow) {
    planes = {carver, plan.threads, RowScratchBytes(problem.slice_length, size)};
    return;
  }
  const int64_t slices = plan.group_width * (plan.split ? 1 : plan.threads);
  planes = {carver, std::min<int64_t>(plan.threads, slices),
            RowScratchBytes(plan.band_capacity, size)};
  kept = {carver, plan.threads, (plan.block_length + kSiftSlack) * size};
  bands = {carver, slices, plan.band_capacity * size};
  blocks = {carver, slices, plan.block_count};
}

}  // namespace tegula::cpu

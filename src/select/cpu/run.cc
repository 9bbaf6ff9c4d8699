// The CPU back end of the select family.
#include "select/backends.h"
#include "select/cpu/routes.h"

namespace tegula::cpu {
namespace {

size_t WorkspaceBytes(const SelectProblem& problem, const CpuSelectPlan& plan) {
  if (problem.slice_count == 0) return 0;
  Carver counter;
  const SelectScratch counted(problem, plan, counter);
  return counter.bytes();
}

}  // namespace

std::vector<std::string_view> SelectRoutes(const SelectProblem& problem) {
  std::vector<std::string_view> names;
  for (const SelectRoute route : kSelectRoutes) {
    if (IsEligible(route, problem)) names.push_back(NameOf(route));
  }
  return names;
}

SelectPlan DescribeSelect(const SelectProblem& problem, std::string_view route) {
  const CpuSelectPlan plan = PlanSelect(problem, DescribeCpu(), route);
  return {.route = NameOf(plan.route),
          .slice_count = problem.slice_count,
          .slice_length = problem.slice_length,
          .slices_per_task = std::min(problem.slice_count, plan.group_width * plan.groups_per_task),
          .tasks_per_slice = plan.tasks_per_slice(),
          .threads = plan.threads,
          .workspace_bytes = WorkspaceBytes(problem, plan)};
}

void RunSelect(const SelectProblem& problem, const Context& context) {
  const CpuSelectPlan plan = PlanSelect(problem, DescribeCpu(), context.route);
  const HostWorkspace workspace(problem.call, context.workspace, WorkspaceBytes(problem, plan));
  Carver carver(workspace.data());
  const SelectScratch scratch(problem, plan, carver);
  const SelectJob job{problem, plan, scratch, RotatedKeys::Of(problem.dtype)};
  switch (plan.route) {
    case SelectRoute::kExtreme:
      return RunExtremeRoute(job);
    case SelectRoute::kLanes:
      return RunLanesRoute(job);
    case SelectRoute::kRow:
      return RunRowRoute(job);
    case SelectRoute::kFilter:
      return RunFilterRoute(job);
  }
}

}  // namespace tegula::cpu

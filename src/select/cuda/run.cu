#include "core/workspace.h"
#include "select/backends.h"
#include "select/cuda/launch.h"

namespace tegula::cuda {

Input DescribeInput(const SelectProblem& problem) {
  Input input{problem};
  // The low bits that the start of any slice may have.
  auto starts = reinterpret_cast<int64_t>(problem.input);
  int64_t span = problem.slice_length * problem.element_size;
  for (int i = 0; i < problem.batch.rank(); ++i) {
    starts |= problem.batch[i].in_stride;
    span += (problem.batch[i].extent - 1) * problem.batch[i].in_stride;
  }
  input.regular = problem.slice.rank() == 1 &&
                  (starts | problem.slice[0].in_stride) % problem.element_size == 0;
  input.dense = input.regular && HasDenseSlices(problem);
  if (input.dense) {
    input.vector_aligned = starts % kVectorBytes == 0;
    input.end = problem.input + span;
  }
  return input;
}

void RunSelect(const SelectProblem& problem, const Context& context) {
  const Plan plan = MakePlan(problem, context.route);
  const Input input = DescribeInput(problem);
  const Stream stream(problem.call, context);
  if (plan.route == Route::kNetwork) {
    LaunchNetwork(stream, input, plan);
  } else if (plan.route == Route::kWarp || plan.route == Route::kBlock) {
    LaunchResident(stream, input, plan);
  } else {
    Carver carver(context.workspace.data());
    const Scratch scratch = CarveScratch(carver, problem, plan.bracket);
    CheckWorkspace(problem.call, context.workspace, carver.bytes());
    LaunchPivots(stream, input, plan, scratch);
    LaunchPartition(stream, input, plan, scratch);
    LaunchRadix(stream, input, plan, scratch);
  }
}

}  // namespace tegula::cuda

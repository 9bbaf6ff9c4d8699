// The CUDA back end has no selection routes.
#include "core/message.h"
#include "select/backends.h"

namespace tegula::cuda {

std::vector<std::string_view> SelectRoutes(const SelectProblem&) { return {}; }

SelectPlan DescribeSelect(const SelectProblem& problem, std::string_view) {
  Fail<DeviceError>(problem.call, "this build of tegula has no CUDA kernels");
}

void RunSelect(const SelectProblem& problem, const Context& context) {
  DescribeSelect(problem, context.route);
}

}  // namespace tegula::cuda

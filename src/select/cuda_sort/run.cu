#include "core/workspace.h"
#include "select/backends.h"
#include "select/cuda_sort/launch.h"

namespace tegula::cuda::sort {
namespace {

class Launcher final : public StepVisitor {
 public:
  Launcher(std::string_view call, const Context& context)
      : context_(context), stream_(call, context) {}

  void Visit(const SelectProblem& problem, const Step& step) override {
    std::visit([&](const auto& kind) { Run(problem, kind); }, step);
  }

 private:
  template <class Kind>
  void Run(const SelectProblem& problem, const Kind& step) const {
    Launch(stream_, DescribeInput(problem), step);
  }

  void Run(const SelectProblem& problem, const SelectStep& step) const {
    Context context = context_;
    context.route = step.route;
    context.workspace = step.workspace;
    cuda::RunSelect(problem, context);
  }

  const Context& context_;
  Stream stream_;
};

}  // namespace

void RunSelect(const SelectProblem& problem, const Context& context) {
  Launcher launcher(problem.call, context);
  CheckWorkspace(problem.call, context.workspace,
                 sort::DescribeSelect(problem, context.route).workspace_bytes);
  Carver carver(context.workspace.data());
  ForEachStep(problem, context.route, carver, launcher);
}

}  // namespace tegula::cuda::sort

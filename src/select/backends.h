// What the entry needs from each back end.
#pragma once

#include <string_view>
#include <vector>

#include "select/problem.h"
#include "tegula/select.h"

namespace tegula {

// In both back ends, `route` and `context.route` are empty or one of SelectRoutes(problem), and
// RunSelect is not called on a problem without slices.
namespace cpu {
std::vector<std::string_view> SelectRoutes(const SelectProblem& problem);
SelectPlan DescribeSelect(const SelectProblem& problem, std::string_view route);
void RunSelect(const SelectProblem& problem, const Context& context);
}  // namespace cpu

namespace cuda {
std::vector<std::string_view> SelectRoutes(const SelectProblem& problem);
SelectPlan DescribeSelect(const SelectProblem& problem, std::string_view route);
void RunSelect(const SelectProblem& problem, const Context& context);
}  // namespace cuda

// On CUDA, the problems that want more than one rank.
namespace cuda::sort {
std::vector<std::string_view> SelectRoutes(const SelectProblem& problem);
SelectPlan DescribeSelect(const SelectProblem& problem, std::string_view route);
void RunSelect(const SelectProblem& problem, const Context& context);
}  // namespace cuda::sort

}  // namespace tegula

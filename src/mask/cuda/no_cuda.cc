// Stands in for the kernels in a build without CUDA.
#include "mask/backends.h"
#include "runtime/cuda.h"

namespace tegula::cuda {

void RunMask(const CompareProblem& problem, const Context&) { FailNotBuilt(problem.call); }
void RunMask(const WhereProblem& problem, const Context&) { FailNotBuilt(problem.call); }
void RunMask(const CountProblem& problem, const Context&) { FailNotBuilt(problem.call); }

}  // namespace tegula::cuda

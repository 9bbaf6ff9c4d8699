// Stands in for the kernels in a build without CUDA.
#include "layout/backends.h"
#include "runtime/cuda.h"

namespace tegula::cuda {

void RunLayout(const PackProblem& problem, const Context&) { FailNotBuilt(problem.call); }
void RunLayout(const UnpackProblem& problem, const Context&) { FailNotBuilt(problem.call); }

}  // namespace tegula::cuda

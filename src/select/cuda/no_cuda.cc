// Stands in for the selection kernels in a build without CUDA.
#include "runtime/cuda.h"
#include "select/backends.h"

namespace tegula::cuda {

void RunSelect(const SelectProblem& problem, const Context&) { FailNotBuilt(problem.call); }

}  // namespace tegula::cuda

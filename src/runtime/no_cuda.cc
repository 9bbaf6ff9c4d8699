// Stands in for the CUDA runtime in a build without it.
#include "runtime/cuda.h"

namespace tegula::cuda {

bool IsBuilt() { return false; }

}  // namespace tegula::cuda

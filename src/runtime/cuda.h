// The CUDA runtime as code that is always built sees it.
#pragma once

namespace tegula::cuda {

bool IsBuilt();

}  // namespace tegula::cuda

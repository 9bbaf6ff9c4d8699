// Stands in for the kernels in a build without CUDA.
#include "broadcast/backends.h"
#include "runtime/cuda.h"

namespace tegula::cuda {

void RunBroadcast(std::string_view call, const Source&, std::byte*, const Context&) {
  FailNotBuilt(call);
}

}  // namespace tegula::cuda

// Stands in for the kernels in a build without CUDA.
#include "hans/backends.h"
#include "runtime/cuda.h"

namespace tegula::hans::cuda {

using tegula::cuda::FailNotBuilt;

void SetPdf(std::span<int32_t>, const int32_t*, const Context&) { FailNotBuilt(kEncodeCall); }
void Encode(const EncodeProblem&, const Place&, const Context&) { FailNotBuilt(kEncodeCall); }
void Decode(const DecodeProblem&, const Context&) { FailNotBuilt(kDecodeCall); }

}  // namespace tegula::hans::cuda

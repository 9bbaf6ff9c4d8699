// The part of the CUDA back end of the tests that needs no runtime.
#include "support/backend.h"

namespace tegula::testing {

Device TestDevice() { return Device::kCuda; }

void ForEachVariant(const std::function<void()>& run) { run(); }

}  // namespace tegula::testing

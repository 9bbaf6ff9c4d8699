// What code shared by the host and the device needs.
#pragma once

#include <cstdint>

#ifdef __CUDACC__
#define TEGULA_HOST_DEVICE __host__ __device__
#else
#define TEGULA_HOST_DEVICE
#endif

namespace tegula {

TEGULA_HOST_DEVICE constexpr int64_t DivCeil(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}

TEGULA_HOST_DEVICE constexpr int64_t RoundUp(int64_t value, int64_t multiple) {
  return DivCeil(value, multiple) * multiple;
}

}  // namespace tegula

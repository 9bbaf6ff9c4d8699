// Which elements of a slice are sampled. The choice is fixed, so a call always does the same work.
#pragma once

#include <cstdint>

#include "core/portable.h"

namespace tegula::cuda {

// Cuts [0, length) into 2^strata_bits equal parts, and picks a scattered point in part `stratum`.
TEGULA_HOST_DEVICE inline int64_t SamplePoint(uint32_t stratum, int strata_bits, int64_t length) {
  uint32_t hash = (stratum + 1) * 0x9E37'79B1U;
  hash = (hash ^ hash >> 15) * 0x85EB'CA77U;
  const auto fraction = static_cast<uint32_t>((uint64_t{stratum} << 32 | hash) >> strata_bits);
  const auto whole = static_cast<uint64_t>(length);
  return static_cast<int64_t>((whole >> 32) * fraction + ((whole & 0xFFFF'FFFF) * fraction >> 32));
}

}  // namespace tegula::cuda

// HANS one element at a time, as docs/hans-format.md tells it, with none of the library's code.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "tegula/hans.h"

namespace tegula::testing {

// The four buffers in host memory.
struct Coded {
  std::vector<int32_t> pdf;
  std::vector<std::byte> mantissa;
  std::vector<std::byte> fixed;
  std::vector<std::byte> var;

  hans::Buffers buffers() { return {pdf, mantissa, fixed, var}; }
};

// Codes whole groups of elements of `size` bytes into buffers that are large enough, and returns
// the bytes in use.
hans::Sizes ReferenceEncode(std::span<const std::byte> elements, int64_t size,
                            const hans::Options& options, Coded& coded);

// Fills whole groups, or returns false if the buffers break a rule.
bool ReferenceDecode(const Coded& coded, int64_t size, bool reshuff, std::span<std::byte> elements);

}  // namespace tegula::testing

// Test inputs: elements in host memory, laid out with any strides.
#pragma once

#include <cstdint>
#include <random>
#include <string_view>
#include <vector>

#include "support/backend.h"
#include "support/elements.h"

namespace tegula::testing {

using Random = std::mt19937_64;

// Uniform over [low, high].
int64_t Draw(Random& random, int64_t low, int64_t high);

template <class Range>
auto Pick(Random& random, const Range& items) {
  return items[Draw(random, 0, std::ssize(items) - 1)];
}

struct HostTensor {
  DType dtype;
  Dims shape;
  Dims strides;
  int64_t origin = 0;  // Where in `storage` the element at index zero lies.
  Bytes storage;       // Ends with the last element, so a sanitizer sees any read past it.

  static HostTensor Dense(DType dtype, const Dims& shape);
  static HostTensor FromNumbers(DType dtype, const Dims& shape, const std::vector<Number>& numbers);

  // Axes in any order, with gaps, reversed, broadcast or misaligned, as the seed falls.
  static HostTensor Strided(DType dtype, const Dims& shape, Random& random);

  // The element at a row-major position.
  uint64_t Get(int64_t position) const;
  void Set(int64_t position, uint64_t bits);

  // This layout over a copy of `storage` at `base`.
  ConstTensorView ViewAt(const std::byte* base) const {
    return {base + origin, dtype, shape, strides};
  }
};

// Kinds of data that steer kernels down different paths.
inline constexpr std::string_view kFills[] = {
    "normal",  "random bits", "sorted",  "reversed", "constant",  "four values", "half zeros",
    "30% NaN", "one NaN",     "all NaN", "periodic", "clustered", "specials",    "steps",
};

void Fill(HostTensor& tensor, std::string_view kind, Random& random);

}  // namespace tegula::testing

#include "tegula/tensor.h"

#include <algorithm>
#include <ostream>

#include "core/message.h"

namespace tegula {

int Dims::CheckedRank(size_t rank) {
  if (rank > kMaxRank) {
    Fail("shape", "the rank is ", rank, "; tegula takes ranks from 0 to ", kMaxRank);
  }
  return static_cast<int>(rank);
}

bool Dims::operator==(const Dims& other) const { return std::ranges::equal(*this, other); }

std::ostream& operator<<(std::ostream& out, const Dims& dims) {
  return out << '(' << Join(dims) << (dims.size() == 1 ? ",)" : ")");
}

int64_t ElementCount(const Dims& shape) {
  // Leaves room to count bytes, and to round them up, in 64 bits.
  constexpr int64_t kMaxElements = int64_t{1} << 59;
  int64_t product = 1;
  bool empty = false;
  for (const int64_t extent : shape) {
    if (extent < 0) Fail("shape", shape, " has a negative extent; extents run from 0");
    if (extent == 0) {
      empty = true;
    } else if (__builtin_mul_overflow(product, extent, &product) || product > kMaxElements) {
      Fail("shape", shape, " is too large; the limit is 2^59 elements");
    }
  }
  return empty ? 0 : product;
}

Dims DenseStrides(const Dims& shape, DType dtype) {
  ElementCount(shape);  // Rules out overflow below.
  Dims strides = shape;
  int64_t stride = SizeOf(dtype);
  for (int i = shape.size() - 1; i >= 0; --i) {
    strides[i] = stride;
    stride *= std::max<int64_t>(shape[i], 1);
  }
  return strides;
}

}  // namespace tegula

#include <gtest/gtest.h>

#include "copy/cpu/copy.h"
#include "support/host_tensor.h"

namespace tegula::testing {
namespace {

TEST(GatherRange, CopiesAnyRangeOfAnyLayoutInRowMajorOrder) {
  Random random(1);
  constexpr DType kWidths[] = {DType::kU8, DType::kU16, DType::kU32, DType::kU64};
  for (int round = 0; round < 400; ++round) {
    const DType dtype = Pick(random, kWidths);
    const Dims shape{Draw(random, 1, 3), Draw(random, 1, 20), Draw(random, 1, 150)};
    const HostTensor source = HostTensor::Strided(dtype, shape, random);
    const Dims dense = DenseStrides(shape, DType::kU8);
    Axes axes;
    for (int i = 0; i < shape.size(); ++i) axes.Append({shape[i], source.strides[i], dense[i]});
    const int64_t first = round % 2 == 0 ? 0 : Draw(random, 0, ElementCount(shape) - 1);
    const int64_t count = Draw(random, 1, ElementCount(shape) - first);

    ForEachVariant([&] {
      HostTensor copy = HostTensor::Dense(dtype, {count});
      cpu::GatherRange(SizeOf(dtype), &source.storage[source.origin], axes, first, count,
                       copy.storage.data());
      for (int64_t i = 0; i < count; ++i) {
        ASSERT_EQ(copy.Get(i), source.Get(first + i)) << shape << " by " << source.strides;
      }
    });
  }
}

}  // namespace
}  // namespace tegula::testing

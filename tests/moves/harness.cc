#include "moves/harness.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstring>

namespace tegula::testing {
namespace {

constexpr int64_t kGuardBytes = 128;
constexpr int64_t kLineBytes = 64;
constexpr int64_t kMaxBytesForAllVariants = 4 << 20;
constexpr std::byte kGuard{0xA5};

void ExpectOnce(const HostTensor& expected, Placement placement, std::string_view route,
                const Call& call) {
  const int64_t size = SizeOf(expected.dtype);
  const int last = expected.shape.size() - 1;
  Dims wide = expected.shape;
  if (last >= 0) wide[last] += placement.row_gap;
  const int64_t row_bytes = (last >= 0 ? expected.shape[last] : 1) * size;
  const int64_t pitch = row_bytes + (last >= 0 ? placement.row_gap * size : 0);

  const DeviceBuffer buffer(ElementCount(wide) * size + placement.shift * size + 2 * kGuardBytes +
                            kLineBytes);
  const int64_t origin = kGuardBytes +
                         (-reinterpret_cast<intptr_t>(buffer.data()) & (kLineBytes - 1)) +
                         placement.shift * size;
  Bytes wanted(buffer.span().size(), kGuard);
  for (int64_t row = 0; row * row_bytes < std::ssize(expected.storage); ++row) {
    std::memcpy(&wanted[origin + row * pitch], &expected.storage[row * row_bytes], row_bytes);
  }

  call({buffer.data() + origin, expected.dtype, expected.shape, DenseStrides(wide, expected.dtype)},
       {.device = TestDevice(), .route = route});
  const Bytes found = buffer.Read();
  if (std::memcmp(found.data(), wanted.data(), found.size()) == 0) return;
  const auto [at, other] = std::ranges::mismatch(found, wanted);
  ADD_FAILURE() << "byte " << at - found.begin() - origin << " of output " << expected.shape
                << " is " << static_cast<int>(*at) << ", not " << static_cast<int>(*other)
                << "; route \"" << route << "\", shift " << placement.shift << ", gap "
                << placement.row_gap;
}

}  // namespace

Placement DrawPlacement(Random& random, bool may_have_gaps) {
  return {Draw(random, 0, 1) == 0 ? 16 * Draw(random, 0, 3) : Draw(random, 0, 63),
          may_have_gaps && Draw(random, 0, 2) == 0 ? Draw(random, 1, 33) : 0};
}

void ExpectOutput(const HostTensor& expected, Placement placement, bool can_stream,
                  const Call& call) {
  if (std::ssize(expected.storage) > kMaxBytesForAllVariants)
    return ExpectOnce(expected, placement, "", call);
  ForEachVariant([&] {
    ExpectOnce(expected, placement, "", call);
    if (can_stream && TestDevice() == Device::kCpu)
      ExpectOnce(expected, placement, "streamed", call);
  });
}

HostTensor RandomBytes(DType dtype, const Dims& shape, Random& random) {
  HostTensor tensor = HostTensor::Dense(dtype, shape);
  for (size_t i = 0; i < tensor.storage.size(); i += sizeof(uint64_t)) {
    const uint64_t bits = random();
    std::memcpy(&tensor.storage[i], &bits, std::min(sizeof bits, tensor.storage.size() - i));
  }
  return tensor;
}

HostTensor RandomLayout(DType dtype, const Dims& shape, Random& random) {
  return Draw(random, 0, 1) == 0 ? RandomBytes(dtype, shape, random)
                                 : HostTensor::Strided(dtype, shape, random);
}

HostTensor LeftColumns(HostTensor tensor, int64_t cols) {
  tensor.shape[tensor.shape.size() - 1] = cols;
  return tensor;
}

Dims DrawBroadcastable(const Dims& shape, Random& random) {
  Dims smaller;
  for (int i = Draw(random, 0, 2) == 0 ? Draw(random, 0, shape.size()) : 0; i < shape.size(); ++i) {
    smaller.push_back(Draw(random, 0, 1) == 0 ? 1 : shape[i]);
  }
  return smaller;
}

HostTensor Expanded(const HostTensor& input, const Dims& shape) {
  HostTensor output = HostTensor::Dense(input.dtype, shape);
  const int64_t size = SizeOf(input.dtype);
  const int missing = shape.size() - input.shape.size();
  std::byte* to = output.storage.data();
  const auto walk = [&](const auto& self, int axis, int64_t offset) -> void {
    if (axis == shape.size()) {
      to = std::copy_n(input.storage.data() + offset, size, to);
      return;
    }
    const bool repeats = axis < missing || input.shape[axis - missing] == 1;
    const int64_t stride = repeats ? 0 : input.strides[axis - missing];
    for (int64_t i = 0; i < shape[axis]; ++i) self(self, axis + 1, offset + i * stride);
  };
  walk(walk, 0, input.origin);
  return output;
}

}  // namespace tegula::testing

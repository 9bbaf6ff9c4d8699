#include "support/host_tensor.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <map>
#include <numeric>

namespace tegula::testing {
namespace {

int64_t OffsetOf(const HostTensor& tensor, int64_t position) {
  int64_t offset = tensor.origin;
  for (int i = tensor.shape.size() - 1; i >= 0; --i) {
    offset += position % tensor.shape[i] * tensor.strides[i];
    position /= tensor.shape[i];
  }
  return offset;
}

}  // namespace

int64_t Draw(Random& random, int64_t low, int64_t high) {
  return std::uniform_int_distribution(low, high)(random);
}

HostTensor HostTensor::Dense(DType dtype, const Dims& shape) {
  return {dtype, shape, DenseStrides(shape, dtype), 0, Bytes(ElementCount(shape) * SizeOf(dtype))};
}

HostTensor HostTensor::FromNumbers(DType dtype, const Dims& shape,
                                   const std::vector<Number>& numbers) {
  HostTensor tensor = Dense(dtype, shape);
  for (int64_t i = 0; i < std::ssize(numbers); ++i) tensor.Set(i, Encode(dtype, numbers[i]));
  return tensor;
}

HostTensor HostTensor::Strided(DType dtype, const Dims& shape, Random& random) {
  if (ElementCount(shape) == 0) return Dense(dtype, shape);
  const auto one_in = [&](int64_t n) { return Draw(random, 1, n) == 1; };
  std::vector<int> order(shape.size());
  std::iota(order.rbegin(), order.rend(), 0);
  if (one_in(2)) std::ranges::shuffle(order, random);

  const bool misaligned = one_in(4);
  const int64_t size = SizeOf(dtype);
  HostTensor tensor{dtype, shape, shape, misaligned ? Draw(random, 1, 7) : 0};
  int64_t span = size;
  int64_t end = tensor.origin + size;
  for (const int axis : order) {
    if (one_in(4)) span += Draw(random, 1, 3) * (misaligned ? 1 : size);
    const int64_t stride = one_in(12) ? 0 : span;
    const bool reversed = one_in(5);
    tensor.strides[axis] = reversed ? -stride : stride;
    if (reversed) tensor.origin += (shape[axis] - 1) * stride;
    end += (shape[axis] - 1) * stride;
    if (stride != 0) span *= shape[axis];
  }
  tensor.storage.resize(end);
  std::ranges::generate(tensor.storage, [&] { return static_cast<std::byte>(random()); });
  return tensor;
}

uint64_t HostTensor::Get(int64_t position) const {
  return LoadBits(&storage[OffsetOf(*this, position)], dtype);
}

void HostTensor::Set(int64_t position, uint64_t bits) {
  StoreBits(&storage[OffsetOf(*this, position)], dtype, bits);
}

void Fill(HostTensor& tensor, std::string_view kind, Random& random) {
  const DType dtype = tensor.dtype;
  const int64_t count = ElementCount(tensor.shape);
  const uint64_t sign = uint64_t{1} << (8 * SizeOf(dtype) - 1);
  const uint64_t infinity = Encode(dtype, std::numeric_limits<Number>::infinity());
  std::normal_distribution<double> gauss(0, IsFloat(dtype) ? 1 : 40);
  const auto number = [&](Number value) { return Encode(dtype, value); };
  const auto normal = [&] { return number(gauss(random)); };
  const auto nan = [&] { return infinity | random() | 1; };
  const auto ramp = [&](int64_t i) { return number(200.0 * i / count - 100); };
  const uint64_t specials[] = {0,         sign,      1,        sign + 1,        sign - 1,
                               ~0ULL,     infinity,  sign - 2, sign | infinity, infinity + 1,
                               number(1), number(-1)};
  const uint64_t base = random();
  const int64_t marked = Draw(random, 0, std::max<int64_t>(count - 1, 0));
  const int64_t spread = (int64_t{1} << Draw(random, 1, 4 * SizeOf(dtype) + 2)) - 1;

  const std::map<std::string_view, std::function<uint64_t(int64_t)>> fills = {
      {"normal", [&](int64_t) { return normal(); }},
      {"random bits", [&](int64_t) { return random(); }},
      {"sorted", ramp},
      {"reversed", [&](int64_t i) { return ramp(count - i); }},
      {"constant", [&](int64_t) { return base; }},
      {"four values", [&](int64_t) { return number(Draw(random, -1, 2)); }},
      {"half zeros", [&](int64_t) { return random() % 2 != 0 ? normal() : 0; }},
      {"30% NaN", [&](int64_t) { return random() % 10 < 3 ? nan() : normal(); }},
      {"one NaN", [&](int64_t i) { return i == marked ? nan() : normal(); }},
      {"all NaN", [&](int64_t) { return nan(); }},
      {"periodic", [&](int64_t i) { return number(i % 64 - 20); }},
      {"clustered", [&](int64_t) { return base + Draw(random, 0, spread); }},
      {"specials", [&](int64_t) { return Pick(random, specials); }},
      {"steps",
       [&](int64_t i) { return number(100 * std::sin(7.0 * static_cast<double>(i >> 8))); }},
  };
  const auto& bits_at = fills.at(kind);
  for (int64_t i = 0; i < count; ++i) tensor.Set(i, bits_at(i));
}

}  // namespace tegula::testing

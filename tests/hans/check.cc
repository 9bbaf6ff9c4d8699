#include "hans/check.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "core/message.h"
#include "core/portable.h"

namespace tegula::testing {
namespace {

uint8_t DrawSymbol(Symbols kind, int64_t position, uint64_t bits, uint64_t group_bits) {
  const int sign = bits % 2 == 0 ? 0 : 128;
  const int bell = 64 - std::countr_zero(bits >> 1 | 1 << 24) + sign;
  switch (kind) {
    case Symbols::kBell:
      return bell;
    case Symbols::kWideBell:
      return (4 * bell + 64) % 128 + (bits >> 32) % 4 + sign;
    case Symbols::kHalfZeros:
      return (bits >> 32) % 2 == 0 ? 0 : bell;
    case Symbols::kDrifting:
      return bell + position / 9000 * 7;
    case Symbols::kConstant:
      return 0x3F;
    case Symbols::kDecoys:
      return group_bits % 8 == 0 ? 0x40 : 0x3F;
    case Symbols::kAnyWidth:
      return bits % (2 << group_bits % 8);
    case Symbols::kRandom:
      break;
  }
  return bits;
}

Bytes Skewed(const Bytes& bytes, int64_t skew) {
  Bytes skewed(skew + bytes.size(), kUntouched);
  std::ranges::copy(bytes, skewed.begin() + skew);
  return skewed;
}

Bytes ReadSkewed(const DeviceBuffer& buffer, int64_t skew) {
  Bytes bytes = buffer.Read();
  EXPECT_EQ(std::count(bytes.begin(), bytes.begin() + skew, kUntouched), skew);
  bytes.erase(bytes.begin(), bytes.begin() + skew);
  return bytes;
}

void ExpectSameBytes(std::string_view name, std::span<const std::byte> actual,
                     std::span<const std::byte> expected) {
  ASSERT_EQ(actual.size(), expected.size()) << name;
  if (actual.empty() || std::memcmp(actual.data(), expected.data(), actual.size()) == 0) return;
  ADD_FAILURE() << name << " differs first at byte "
                << std::ranges::mismatch(actual, expected).in1 - actual.begin();
}

}  // namespace

HostTensor MakeElements(DType dtype, int64_t count, Symbols kind, Random& random) {
  HostTensor tensor = HostTensor::Dense(dtype, {count});
  const int64_t size = SizeOf(dtype);
  uint64_t group_bits = 0;
  for (int64_t i = 0; i < count; ++i) {
    if (i % 64 == 0) group_bits = random();
    const uint64_t bits = random();
    const auto low = static_cast<uint32_t>(bits >> 40);
    std::memcpy(&tensor.storage[i * size], &low, size);
    tensor.storage[(i + 1) * size - 1] = std::byte{DrawSymbol(kind, i, bits, group_bits)};
  }
  return tensor;
}

Bytes PaddedElements(const HostTensor& tensor) {
  const int64_t count = ElementCount(tensor.shape);
  const int64_t size = SizeOf(tensor.dtype);
  const bool dense =
      tensor.origin == 0 && tensor.strides == DenseStrides(tensor.shape, tensor.dtype);
  Bytes bytes = dense ? tensor.storage : Bytes();
  bytes.resize(RoundUp(count, 64) * size);
  for (int64_t i = dense ? count : 0; i < RoundUp(count, 64); ++i) {
    StoreBits(&bytes[i * size], tensor.dtype, tensor.Get(std::min(i, count - 1)));
  }
  return bytes;
}

Coded BlankBuffers(const hans::Sizes& sizes) {
  return {std::vector<int32_t>(hans::kSymbols, -1), Bytes(sizes.mantissa, kUntouched),
          Bytes(sizes.fixed, kUntouched), Bytes(sizes.var, kUntouched)};
}

Coded Expected(const HostTensor& input, const hans::Options& options,
               std::optional<int64_t> fixed_bytes, const std::vector<int32_t>& pdf) {
  const int64_t size = SizeOf(input.dtype);
  const int64_t count = RoundUp(ElementCount(input.shape), 64);
  Coded coded = BlankBuffers(
      {count * (size - 1), fixed_bytes.value_or(hans::SafeSizes(count, input.dtype, options).fixed),
       count});
  if (!options.count_pdf) coded.pdf = pdf;
  coded.var.resize(ReferenceEncode(PaddedElements(input), size, options, coded).var);
  return coded;
}

DeviceCoded::DeviceCoded(const Coded& coded, int64_t skew)
    : skew_(skew),
      pdf_(std::as_bytes(std::span(coded.pdf))),
      mantissa_(Skewed(coded.mantissa, skew)),
      fixed_(Skewed(coded.fixed, skew)),
      var_(Skewed(coded.var, skew)) {}

hans::Buffers DeviceCoded::buffers() const {
  return {{reinterpret_cast<int32_t*>(pdf_.data()), pdf_.span().size() / sizeof(int32_t)},
          mantissa_.span().subspan(skew_),
          fixed_.span().subspan(skew_),
          var_.span().subspan(skew_)};
}

Coded DeviceCoded::Read() const {
  const Bytes pdf = pdf_.Read();
  Coded coded{std::vector<int32_t>(pdf.size() / sizeof(int32_t)), ReadSkewed(mantissa_, skew_),
              ReadSkewed(fixed_, skew_), ReadSkewed(var_, skew_)};
  std::memcpy(coded.pdf.data(), pdf.data(), pdf.size());
  return coded;
}

void ForEachRoute(const std::function<void(std::string_view)>& run) {
  ForEachVariant([&] {
    run({});
    for (const std::string_view route : hans::Routes(TestDevice())) {
      SCOPED_TRACE(route);
      run(route);
    }
  });
}

hans::Sizes EncodeOnDevice(const HostTensor& input, const hans::Buffers& buffers,
                           const hans::Options& options, std::string_view route,
                           const hans::Allocators& allocators) {
  const DeviceBuffer storage(input.storage);
  const ConstTensorView view = input.ViewAt(storage.data());
  const TestContext test(hans::EncodeWorkspaceBytes(view, TestDevice()), route);
  const hans::Sizes used = hans::EncodeToFit(view, buffers, allocators, options, test.context);
  ExpectSameBytes("the input", storage.Read(), input.storage);
  return used;
}

Bytes DecodeOnDevice(const hans::ConstBuffers& buffers, DType dtype, int64_t count, bool reshuff,
                     std::string_view route, int64_t skew) {
  const int64_t skew_bytes = skew * SizeOf(dtype);
  const DeviceBuffer output(skew_bytes + count * SizeOf(dtype));
  const TestContext test(hans::DecodeWorkspaceBytes(count, TestDevice()), route);
  hans::Decode(buffers, {output.data() + skew_bytes, dtype, {count}}, reshuff, test.context);
  return ReadSkewed(output, skew_bytes);
}

void ExpectSameBuffers(const Coded& actual, const Coded& expected) {
  EXPECT_EQ(actual.pdf, expected.pdf);
  ExpectSameBytes("mantissa", actual.mantissa, expected.mantissa);
  ExpectSameBytes("fixed", actual.fixed, expected.fixed);
  ExpectSameBytes("var", actual.var, expected.var);
}

void ExpectCodes(const HostTensor& input, const hans::Options& options, const Coded& expected,
                 int64_t skew, std::byte blank) {
  const int64_t count = ElementCount(input.shape);
  SCOPED_TRACE(Concat(NameOf(input.dtype), input.shape, ", strides ", input.strides, ", fixed ",
                      expected.fixed.size(), ", var ", expected.var.size(), ", max_cores ",
                      options.max_cores, ", reshuff ", options.reshuff, ", skew ", skew));
  Bytes elements = PaddedElements(input);
  elements.resize(count * SizeOf(input.dtype));
  const Coded before{options.count_pdf ? std::vector<int32_t>(hans::kSymbols, -1) : expected.pdf,
                     Bytes(expected.mantissa.size(), blank), Bytes(expected.fixed.size(), blank),
                     Bytes(expected.var.size(), blank)};
  hans::Sizes used = hans::UsedBytes(expected.fixed);
  used.mantissa = std::ssize(expected.mantissa);
  const DeviceCoded known(expected, skew);
  ForEachRoute([&](std::string_view route) {
    const DeviceCoded coded(before, skew);
    EXPECT_EQ(EncodeOnDevice(input, coded.buffers(), options, route), used);
    ExpectSameBuffers(coded.Read(), expected);
    ExpectSameBytes(
        "the decoded tensor",
        DecodeOnDevice(known.buffers(), input.dtype, count, options.reshuff, route, skew),
        elements);
  });
}

}  // namespace tegula::testing

// What the frame's fuzzers share. Buffers have their exact sizes, so ASan sees any access outside.
#pragma once

#include <cuda_runtime.h>
#include <fuzzer/FuzzedDataProvider.h>

#include <cstdlib>
#include <cstring>
#include <memory>
#include <optional>
#include <random>
#include <vector>

#include "tegula/error.h"
#include "tegula/frame.h"

namespace tegula::testing {

using Bytes = std::vector<std::byte>;

inline void Require(bool condition) {
  if (!condition) std::abort();
}

// Memory that both the CPU and the emulated warps can use.
class Buffer {
 public:
  explicit Buffer(size_t size) : size_(size) { Require(cudaMalloc(&data_, size) == cudaSuccess); }
  explicit Buffer(const Bytes& bytes) : Buffer(bytes.size()) {
    std::ranges::copy(bytes, span().begin());
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;
  ~Buffer() { Require(cudaFree(data_) == cudaSuccess); }

  std::span<std::byte> span() const { return {static_cast<std::byte*>(data_), size_}; }
  Bytes First(size_t size) const { return {span().data(), span().data() + size}; }

 private:
  void* data_ = nullptr;
  size_t size_;
};

struct Elements {
  DType dtype;
  Bytes bytes;
};

// A recipe's stretches each draw elements about a centre, with some bits cleared and some zeros.
inline Elements DrawElements(FuzzedDataProvider& recipe) {
  Elements elements{static_cast<DType>(recipe.ConsumeIntegralInRange(0, kDTypeCount - 1))};
  const int size = static_cast<int>(SizeOf(elements.dtype));
  std::mt19937_64 random(recipe.ConsumeIntegral<uint8_t>());
  const uint64_t kept = ~uint64_t{0} << recipe.ConsumeIntegralInRange(0, 63) * recipe.ConsumeBool();
  const uint64_t sign = uint64_t{1} << 63;
  for (int stretch = recipe.ConsumeIntegralInRange(1, 4); stretch > 0; --stretch) {
    const int count =
        recipe.ConsumeIntegralInRange(0, 20000 >> recipe.ConsumeIntegralInRange(0, 7));
    const uint64_t centre = uint64_t{recipe.ConsumeIntegral<uint16_t>()} << 48;
    const int narrowness = recipe.ConsumeIntegralInRange(0, 12);
    const uint64_t flipped = recipe.ConsumeBool() ? sign : 0;
    const uint64_t zero = recipe.ConsumeBool() ? sign : 0;
    const int zeros = recipe.ConsumeIntegralInRange(0, 255) * recipe.ConsumeBool();
    for (int i = 0; i < count / size; ++i) {
      const uint64_t dice = random();
      uint64_t bits = (centre + (random() >> narrowness >> dice % 3)) ^ (dice & flipped);
      bits &= static_cast<int>(dice >> 8 & 0xFF) < zeros ? zero : kept;
      for (int byte = 8 - size; byte < 8; ++byte) {
        elements.bytes.push_back(static_cast<std::byte>(bits >> 8 * byte));
      }
    }
  }
  return elements;
}

inline Bytes CompressOn(Device device, const Elements& elements) {
  const Dims shape{std::ssize(elements.bytes) / SizeOf(elements.dtype)};
  const Buffer input(elements.bytes);
  const Buffer frame(CompressBound(elements.dtype, shape));
  const Buffer workspace(CompressWorkspaceBytes(elements.dtype, shape, device));
  return frame.First(Compress({input.span().data(), elements.dtype, shape}, frame.span(),
                              {.device = device, .workspace = workspace.span()}));
}

// Nothing if the frame is refused.
inline std::optional<Bytes> DecompressOn(Device device, const Bytes& frame) try {
  const Buffer stored(frame);
  const FrameReader reader(stored.span(), {.device = device});
  const FrameInfo& info = reader.info();
  const size_t size = ElementCount(info.shape) * SizeOf(info.dtype);
  Require(size <= 1024 * frame.size());
  const Buffer out(size);
  const Buffer workspace(reader.WorkspaceBytes(device));
  reader.Decompress({out.span().data(), info.dtype, info.shape},
                    {.device = device, .workspace = workspace.span()});
  return out.First(size);
} catch (const CorruptData&) {
  return std::nullopt;
}

// Calls `run` for each instruction set, and if asked for the emulated warps, which are slow.
template <class Run>
void OnEveryBackEnd(bool with_warps, const Run& run) {
  SetNumThreads(1);
  for (const std::string_view name : InstructionSets()) {
    SetInstructionSet(name);
    run(Device::kCpu);
  }
  if (with_warps) run(Device::kCuda);
}

}  // namespace tegula::testing

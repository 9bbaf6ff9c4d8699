// Fuzzes the HANS decoder on the CPU and on the emulated warps.
//
// An input is a recipe: it describes a tensor for the reference to code, and then damage to do to
// the buffers. The decoder must give the reference's verdict and values. Buffers have their exact
// sizes, so ASan sees any access outside them.
#include <cuda_runtime.h>
#include <fuzzer/FuzzedDataProvider.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <random>

#include "hans/reference.h"

namespace tegula::testing {
namespace {

using Bytes = std::vector<std::byte>;

struct Case {
  DType dtype;
  int64_t count;
  bool reshuff;
  Coded coded;

  int64_t PaddedBytes() const { return (count + 63) / 64 * 64 * SizeOf(dtype); }
};

Case MakeCase(FuzzedDataProvider& recipe) {
  const int64_t most = recipe.ConsumeIntegralInRange(0, 7) == 7 ? 100'000 : 25'000;
  Case c{recipe.ConsumeBool() ? DType::kF32 : DType::kBF16,
         recipe.ConsumeIntegralInRange<int64_t>(1, most), recipe.ConsumeBool()};
  const int64_t size = SizeOf(c.dtype);
  Bytes elements(c.PaddedBytes());
  const int64_t padded = c.PaddedBytes() / size;

  // Groups of a single rank make data rows that look like width rows.
  const int widest = recipe.ConsumeIntegralInRange(1, 8);
  const bool uniform_groups = recipe.ConsumeBool();
  std::mt19937_64 random(recipe.ConsumeIntegral<uint8_t>());
  uint64_t group_bits = 0;
  for (int64_t i = 0; i < padded; ++i) {
    if (i % 64 == 0) group_bits = random();
    const uint64_t bits = uniform_groups ? group_bits >> 8 : random();
    std::memcpy(&elements[i * size], &bits, size);
    elements[(i + 1) * size - 1] &= static_cast<std::byte>((2 << group_bits % widest) - 1);
  }

  const int64_t roomy = 2 * padded + 30'000;
  const int64_t fixed =
      c.reshuff ? roomy : roomy - recipe.ConsumeIntegralInRange<int64_t>(0, roomy - 512);
  c.coded = {std::vector<int32_t>(hans::kSymbols), Bytes(padded * (size - 1)), Bytes(fixed),
             Bytes(padded)};
  const hans::Sizes used = ReferenceEncode(
      elements, size, {.count_pdf = recipe.ConsumeBool(), .reshuff = c.reshuff}, c.coded);
  c.coded.var.resize(used.var);
  if (c.reshuff) c.coded.fixed.resize(used.fixed);
  return c;
}

// Small steps keep a header word or a width plausible, where random bytes seldom would.
void AddToWord(Bytes& bytes, int64_t offset, uint32_t step) {
  if (offset < 0 || offset + 4 > std::ssize(bytes)) return;
  uint32_t word = 0;
  std::memcpy(&word, &bytes[offset], sizeof word);
  word += step;
  std::memcpy(&bytes[offset], &word, sizeof word);
}

void Damage(FuzzedDataProvider& recipe, Case& c) {
  enum class Kind {
    kHeader,
    kCores,
    kSpill,
    kTail,
    kBytes,
    kResize,
    kPdf,
    kReshuff,
    kMaxValue = kReshuff
  };
  Bytes& fixed = c.coded.fixed;
  if (fixed.size() < hans::kHeaderBytes) fixed.resize(hans::kHeaderBytes);
  const auto draw = [&](int64_t high) { return recipe.ConsumeIntegralInRange<int64_t>(0, high); };
  const uint32_t step = recipe.ConsumeIntegralInRange(-128, 127);
  switch (recipe.ConsumeEnum<Kind>()) {
    case Kind::kHeader: {
      const int64_t word = draw(127);
      return AddToWord(fixed, 4 * word, step << draw(24));
    }
    case Kind::kCores:
      AddToWord(fixed, 0, step * 12138);
      return AddToWord(fixed, 4, step);
    case Kind::kSpill:
      AddToWord(fixed, 4 * 3, -step * 64);
      AddToWord(fixed, 4 * 4, step * 64);
      c.coded.var.resize(c.coded.var.size() + 4096);
      return AddToWord(fixed, 4 * (64 + draw(2)), step * 4096);
    case Kind::kTail: {  // The first stream's bit counts, or the rows before its trailer.
      uint32_t stream_bytes = 0;
      std::memcpy(&stream_bytes, &fixed[32], sizeof stream_bytes);
      const int64_t back = recipe.ConsumeBool() ? 4 * draw(64) : 8448 + 2 * draw(4096);
      return AddToWord(fixed, hans::kHeaderBytes + int64_t{stream_bytes} - back, step);
    }
    case Kind::kBytes: {
      const int64_t offset = draw(std::ssize(fixed) - 1);
      recipe.ConsumeData(&fixed[offset], std::min(draw(256), std::ssize(fixed) - offset));
      return;
    }
    case Kind::kResize: {
      Bytes& buffer = *recipe.PickValueInArray({&fixed, &c.coded.var, &c.coded.mantissa});
      return buffer.resize(std::ssize(buffer) + 256 - draw(std::ssize(buffer) + 256));
    }
    case Kind::kPdf:
      c.coded.pdf[step % hans::kSymbols] = recipe.ConsumeIntegral<int32_t>();
      return;
    case Kind::kReshuff:
      c.reshuff = !c.reshuff;
      return;
  }
}

// Emulated device memory is host memory, so it serves both back ends.
class Arena {
 public:
  std::span<std::byte> Take(size_t bytes) {
    void* block = nullptr;
    cudaMalloc(&block, bytes);
    blocks_.emplace_back(block, cudaFree);
    return {static_cast<std::byte*>(block), bytes};
  }

  template <class T>
  std::span<const T> Copy(const std::vector<T>& values) {
    auto* const copy = reinterpret_cast<T*>(Take(values.size() * sizeof(T)).data());
    std::copy(values.begin(), values.end(), copy);
    return {copy, values.size()};
  }

 private:
  std::vector<std::shared_ptr<void>> blocks_;
};

void CheckDecoder(const Case& c, Context context) {
  Bytes expected(c.PaddedBytes());
  const bool valid = ReferenceDecode(c.coded, SizeOf(c.dtype), c.reshuff, expected);
  Arena arena;
  const std::span<std::byte> output = arena.Take(c.count * SizeOf(c.dtype));
  context.workspace = arena.Take(hans::DecodeWorkspaceBytes(c.count, context.device));
  try {
    hans::Decode({arena.Copy(c.coded.pdf), arena.Copy(c.coded.mantissa), arena.Copy(c.coded.fixed),
                  arena.Copy(c.coded.var)},
                 {output.data(), c.dtype, {c.count}}, c.reshuff, context);
  } catch (const CorruptData&) {
    if (valid) std::abort();
    return;
  }
  if (!valid || std::memcmp(output.data(), expected.data(), output.size()) != 0) std::abort();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  FuzzedDataProvider recipe(data, size);
  SetNumThreads(1);
  const std::vector<std::string_view> sets = InstructionSets();
  SetInstructionSet(sets[recipe.ConsumeIntegralInRange<size_t>(0, sets.size() - 1)]);
  // The emulated warps are slow, so they get one case in eight.
  Context context{.device =
                      recipe.ConsumeIntegralInRange(0, 7) == 7 ? Device::kCuda : Device::kCpu};
  if (recipe.ConsumeBool()) context.route = "by_segment";

  Case c = MakeCase(recipe);
  for (int edits = recipe.ConsumeIntegralInRange(0, 3); edits > 0; --edits) Damage(recipe, c);
  CheckDecoder(c, context);
  return 0;
}

}  // namespace tegula::testing

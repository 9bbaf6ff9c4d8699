// Times HANS on the CPU, into existing buffers, beside memcpy and the plain scalar reference.
//
// Usage: bench_hans [sizes] [cases] [threads]    (all three tables by default)
#include "tegula/hans.h"

#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include "hans/reference.h"

namespace tegula {
namespace {

using Bytes = std::vector<std::byte>;
using Call = std::function<void()>;

constexpr int64_t kKiB = 1024;
constexpr int64_t kTargetBytes = 64 * kKiB * kKiB;

// The best time of each call, in seconds. They take turns, so that all meet the same noise.
std::vector<double> BestTimes(const std::vector<Call>& calls, int rounds = 5) {
  using Clock = std::chrono::steady_clock;
  constexpr std::chrono::milliseconds kTurn(12);
  std::vector<double> best(calls.size(), HUGE_VAL);
  for (int round = 0; round < rounds; ++round) {
    for (size_t i = 0; i < calls.size(); ++i) {
      for (const auto deadline = Clock::now() + kTurn; Clock::now() < deadline;) {
        const auto start = Clock::now();
        calls[i]();
        best[i] = std::min(best[i], std::chrono::duration<double>(Clock::now() - start).count());
      }
    }
  }
  return best;
}

enum class Data { kNormal, kRelu, kRandomBits };

uint32_t BitsOf(float value, DType dtype) {
  const auto bits = std::bit_cast<uint32_t>(value);
  if (dtype != DType::kF16) return dtype == DType::kF32 ? bits : bits >> 16;
  // Scaling puts float16's exponent, subnormals included, at the bottom of float32's.
  return (bits >> 16 & 0x8000) | std::bit_cast<uint32_t>(std::abs(value) * 0x1p-112F) >> 13;
}

Bytes MakeData(Data data, DType dtype, int64_t bytes) {
  constexpr int64_t kPeriod = 4'000'036;  // Far too long for a branch predictor to learn.
  std::mt19937 random(1);
  std::normal_distribution<float> normal;
  Bytes elements(bytes);
  const int64_t size = SizeOf(dtype);
  for (int64_t at = 0; at < std::min(bytes, kPeriod); at += size) {
    const float value = data == Data::kRelu ? std::max(normal(random), 0.0F) : normal(random);
    const uint32_t bits = data == Data::kRandomBits ? random() : BitsOf(value, dtype);
    std::memcpy(&elements[at], &bits, size);
  }
  for (int64_t at = kPeriod; at < bytes; at += kPeriod) {
    std::memcpy(&elements[at], elements.data(), std::min(kPeriod, bytes - at));
  }
  return elements;
}

struct Case {
  std::string name;
  int64_t bytes = kTargetBytes;
  DType dtype = DType::kBF16;
  Data data = Data::kNormal;
  hans::Options options;
  double budget = 0;  // Bytes of `fixed` for each element, or 0 for so many that nothing spills.
};

void PrintHeader(const char* title) {
  std::printf(
      "\n| %s | memcpy | decode | encode, given pdf | encode, counting | scalar decode, "
      "encode, counting |\n| --- | --- | --- | --- | --- | --- |\n",
      title);
}

void Run(const Case& c, bool with_scalar) {
  const Bytes input = MakeData(c.data, c.dtype, c.bytes);
  Bytes output(c.bytes);
  const int64_t size = SizeOf(c.dtype);
  const int64_t count = c.bytes / size;
  const hans::Sizes sizes = hans::SafeSizes(
      count, c.dtype, c.options,
      c.budget == 0 ? std::nullopt : std::optional(static_cast<int64_t>(c.budget * count)));
  testing::Coded coded{std::vector<int32_t>(hans::kSymbols), Bytes(sizes.mantissa),
                       Bytes(sizes.fixed), Bytes(sizes.var)};
  hans::Options given = c.options;
  given.count_pdf = false;
  const ConstTensorView in(input.data(), c.dtype, {count});
  const TensorView out(output.data(), c.dtype, {count});
  const hans::Sizes used = hans::Encode(in, coded.buffers(), c.options);

  const std::vector<double> times = BestTimes({
      [&] { std::memcpy(output.data(), input.data(), c.bytes); },
      [&] { hans::Decode(coded.buffers(), out, c.options.reshuff); },
      [&] { hans::Encode(in, coded.buffers(), given); },
      [&] { hans::Encode(in, coded.buffers(), c.options); },
  });
  std::ranges::fill(output, std::byte{0});
  hans::Decode(coded.buffers(), out, c.options.reshuff);
  if (output != input) std::abort();

  // A share counts the bytes read and written, which are fewer than a copy's.
  const auto gigabytes = static_cast<double>(c.bytes) / 1e9;
  const double traffic = (c.bytes + used.mantissa + used.fixed + used.var) / (2.0 * c.bytes);
  std::printf("| %s | %.1f |", c.name.c_str(), gigabytes / times[0]);
  for (int i = 1; i < 4; ++i) {
    std::printf(" %.1f (%.0f%%) |", gigabytes / times[i], 100 * traffic * times[0] / times[i]);
  }
  if (with_scalar) {
    const std::vector<double> scalar =
        BestTimes({[&] { testing::ReferenceDecode(coded, size, c.options.reshuff, output); },
                   [&] { testing::ReferenceEncode(input, size, given, coded); },
                   [&] { testing::ReferenceEncode(input, size, c.options, coded); }},
                  2);
    std::printf(" %.1f, %.1f, %.1f", gigabytes / scalar[0], gigabytes / scalar[1],
                gigabytes / scalar[2]);
  }
  std::printf(" |\n");
  std::fflush(stdout);
}

void TimeSizes() {
  PrintHeader("bfloat16, normal");
  for (const int64_t kib : {64, 512, 4096, 16384, 65536, 262144}) {
    const std::string name =
        kib < kKiB ? std::to_string(kib) + " KiB" : std::to_string(kib / kKiB) + " MiB";
    Run({name, kib * kKiB}, true);
  }
}

void TimeCases() {
  const Case cases[] = {
      {.name = "bfloat16"},
      {.name = "float16", .dtype = DType::kF16},
      {.name = "float32", .dtype = DType::kF32},
      {.name = "bfloat16 after ReLU", .data = Data::kRelu},
      {.name = "bfloat16, random bits", .data = Data::kRandomBits},
      {.name = "bfloat16, fixed of 0.4 n", .budget = 0.4},
  };
  for (const std::string_view set : InstructionSets()) {
    SetInstructionSet(set);
    PrintHeader(("64 MiB, " + std::string(set)).c_str());
    for (const Case& c : cases) Run(c, false);
  }
  SetInstructionSet(InstructionSets().front());
}

void TimeThreads(int threads) {
  SetNumThreads(threads);
  PrintHeader(("64 MiB, " + std::to_string(threads) + " threads").c_str());
  Run({.name = "48 cores"}, false);
  Run({.name = "48 cores, reshuff", .options = {.reshuff = true}}, false);
  Run({.name = "1 core", .options = {.max_cores = 1}}, false);
}

}  // namespace
}  // namespace tegula

int main(int argc, char** argv) {
  const auto wanted = [&](std::string_view table) {
    return argc == 1 || std::find(argv + 1, argv + argc, table) != argv + argc;
  };
  std::printf(
      "GB/s of the tensor's bytes, and the share of the memory traffic that memcpy "
      "reaches on one thread.\nTargets at 64 MiB of bfloat16: decode 70%%, encode 60%% "
      "with a given pdf and 35%% counting.\n");
  const int threads = tegula::GetNumThreads();
  tegula::SetNumThreads(1);
  if (wanted("sizes")) tegula::TimeSizes();
  if (wanted("cases")) tegula::TimeCases();
  if (wanted("threads")) tegula::TimeThreads(threads);
}

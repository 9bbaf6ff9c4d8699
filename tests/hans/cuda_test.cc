// Paths that only the CUDA back end has.
#include <gtest/gtest.h>

#include <cstring>

#include "hans/check.h"
#include "hans/cuda/plan.h"

namespace tegula::testing {
namespace {

// Checks a decoding, and returns whether it fell back on the slow walk. The values cannot tell, but
// only the walk writes a verdict into the workspace.
bool DecodesByWalking(const HostTensor& input, const Coded& expected) {
  const int64_t count = input.shape[0];
  const DeviceCoded coded(expected);
  const DeviceBuffer output(input.storage.size());
  const TestContext test(hans::DecodeWorkspaceBytes(count, Device::kCuda));
  hans::Decode(coded.buffers(), {output.data(), input.dtype, {count}}, false, test.context);
  EXPECT_TRUE(output.Read() == input.storage);

  Carver carver(test.workspace.data());
  const hans::cuda::Scratch scratch(carver, DivCeil(count, hans::kLanes));
  hans::cuda::Report report;
  const auto offset = reinterpret_cast<std::byte*>(scratch.report) - test.workspace.data();
  std::memcpy(&report, &test.workspace.Read()[offset], sizeof report);
  return report.faults[0] == hans::Fault::kNone;
}

TEST(HansCuda, WalksOnlyWhereDataRowsLookLikeWidthRows) {
  Random random(1);
  for (int kind = 0; kind < kSymbolKinds; ++kind) {
    const auto symbols = static_cast<Symbols>(kind);
    const HostTensor input = MakeElements(DType::kBF16, 200'001, symbols, random);
    EXPECT_EQ(DecodesByWalking(input, Expected(input, {.max_cores = 2}, 150'003)),
              symbols == Symbols::kDecoys)
        << "kind " << kind;
  }
}

// It has more segments than a scanning block has threads, so every scan takes several steps.
TEST(HansCuda, CodesOneStreamOfHundredsOfSegments) {
  Random random(2);
  const HostTensor input = MakeElements(DType::kBF16, 1111 * 4096 + 99, Symbols::kAnyWidth, random);
  const hans::Options options{.max_cores = 1};
  const Coded expected = Expected(input, options);
  const DeviceCoded coded(BlankBuffers(hans::SafeSizes(input.shape[0], input.dtype, options)));
  EncodeOnDevice(input, coded.buffers(), options);
  ExpectSameBuffers(coded.Read(), expected);
  EXPECT_FALSE(DecodesByWalking(input, expected));
}

}  // namespace
}  // namespace tegula::testing

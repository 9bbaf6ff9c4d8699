// An input is tried as a frame, and then as a recipe for a frame and for damage to it, mostly
// behind fresh checksums. Every back end must give the plain decoder's verdict and values.
#include "frame/plain_decoder.h"
#include "fuzz/frame_fuzz.h"

namespace tegula::testing {
namespace {

void Check(const Bytes& frame, bool with_warps) {
  std::optional<Bytes> expected;
  if (auto decoded = plain::Decode(frame)) expected = std::move(decoded->elements);
  OnEveryBackEnd(with_warps,
                 [&](Device device) { Require(DecompressOn(device, frame) == expected); });
}

// Most of what is checked lies near the start of a frame or near its end.
void Damage(Bytes& frame, FuzzedDataProvider& recipe) {
  for (int edits = recipe.ConsumeIntegralInRange(1, 4); edits > 0; --edits) {
    const size_t reach = recipe.ConsumeBool() ? std::min<size_t>(frame.size(), 160) : frame.size();
    const size_t offset = recipe.ConsumeIntegralInRange<size_t>(0, reach - 1);
    const auto flips = static_cast<std::byte>(recipe.ConsumeIntegral<uint8_t>());
    frame[recipe.ConsumeBool() ? frame.size() - 1 - offset : offset] ^= flips;
  }
  const int ending = recipe.ConsumeIntegralInRange(0, 15);
  if (ending == 1) frame.resize(recipe.ConsumeIntegralInRange<size_t>(0, frame.size() + 32));
  if (ending != 2) plain::Reseal(frame);
}

}  // namespace
}  // namespace tegula::testing

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tegula::testing;
  const auto* const bytes = reinterpret_cast<const std::byte*>(data);
  Bytes frame(bytes, bytes + size);
  plain::Reseal(frame);
  Check(frame, true);

  FuzzedDataProvider recipe(data, size);
  const bool with_warps = recipe.ConsumeIntegralInRange(0, 7) == 1;
  frame = CompressOn(tegula::Device::kCpu, DrawElements(recipe));
  Damage(frame, recipe);
  Check(frame, with_warps);
  return 0;
}

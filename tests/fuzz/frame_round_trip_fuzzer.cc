// An input is a recipe for a tensor. Every back end must write the same frame, and read it back as
// the plain decoder does.
#include "frame/plain_decoder.h"
#include "fuzz/frame_fuzz.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tegula::testing;
  FuzzedDataProvider recipe(data, size);
  const bool with_warps = recipe.ConsumeIntegralInRange(0, 15) == 1;
  const Elements elements = DrawElements(recipe);
  const Bytes frame = CompressOn(tegula::Device::kCpu, elements);
  const auto decoded = plain::Decode(frame);
  Require(decoded && decoded->elements == elements.bytes);
  OnEveryBackEnd(with_warps, [&](tegula::Device device) {
    Require(CompressOn(device, elements) == frame);
    Require(DecompressOn(device, frame) == elements.bytes);
  });
  return 0;
}

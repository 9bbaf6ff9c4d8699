// The decoder's entries: they validate a call and pick the back end.
#include <cstring>

#include "core/checks.h"
#include "hans/entry.h"

namespace tegula::hans {

void Decode(const ConstBuffers& buffers, const TensorView& output, bool reshuff,
            const Context& context) {
  const int64_t count = ElementCount(output.shape);
  CheckTensor(kDecodeCall, count, output.dtype);
  CheckOutput(kDecodeCall, "the output", output, output.dtype);
  for (const auto& [name, view] : ViewsOf(buffers)) {
    CheckApart(kDecodeCall, "the output", output, name, view);
  }
  CheckContext(kDecodeCall, context, DecodeWorkspaceBytes(count, context.device));
  CheckExactSizes<CorruptData>(kDecodeCall, buffers, count, output.dtype);
  if (count == 0) return;
  if (buffers.fixed.size() < kHeaderBytes) {
    Fail<CorruptData>(kDecodeCall, "fixed has ", buffers.fixed.size(),
                      " bytes, but its header alone takes ", kHeaderBytes, "; pass all of fixed");
  }
  const Output elements{static_cast<std::byte*>(output.data), count,
                        static_cast<int>(SizeOf(output.dtype))};
  (context.device == Device::kCuda ? cuda::Decode : cpu::Decode)({buffers, elements, reshuff},
                                                                 context);
}

Sizes UsedBytes(std::span<const std::byte> header) {
  if (header.empty()) return {};  // Of an empty tensor.
  Header words{};
  if (header.size() >= sizeof words) std::memcpy(&words, header.data(), sizeof words);
  CheckSignature("hans.used_bytes", words);
  return UsedBy(words);
}

size_t DecodeWorkspaceBytes(int64_t count, Device device) {
  CheckCount(kDecodeCall, count);
  return BackEndWorkspaceBytes(count, device);
}

}  // namespace tegula::hans

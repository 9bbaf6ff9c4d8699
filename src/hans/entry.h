// What the encoder's and the decoder's entries share. Each check throws in the name of `call`.
#pragma once

#include <array>
#include <string_view>

#include "core/message.h"
#include "hans/backends.h"

namespace tegula::hans {

void CheckCount(std::string_view call, int64_t count);
void CheckTensor(std::string_view call, int64_t count, DType dtype);
void CheckContext(std::string_view call, const Context& context, size_t workspace_bytes);

size_t BackEndWorkspaceBytes(int64_t count, Device device);
int64_t MantissaBytes(int64_t count, DType dtype);

struct NamedView {
  std::string_view name;
  ConstTensorView view;
};

std::array<NamedView, 4> ViewsOf(const ConstBuffers& buffers);

template <class Error>
void CheckExactSizes(std::string_view call, const ConstBuffers& buffers, int64_t count,
                     DType dtype) {
  if (buffers.pdf.size() != kSymbols) {
    Fail<Error>(call, "pdf has ", buffers.pdf.size(), " counts; pass ", kSymbols);
  }
  if (std::ssize(buffers.mantissa) != MantissaBytes(count, dtype)) {
    Fail<Error>(call, "mantissa has ", buffers.mantissa.size(), " bytes, but ", count,
                " elements of ", NameOf(dtype), " take ", MantissaBytes(count, dtype),
                "; pass a buffer, dtype and shape that agree");
  }
}

}  // namespace tegula::hans

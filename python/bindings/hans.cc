#include "tegula/hans.h"

#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>

#include <string>
#include <tuple>

#include "bindings.h"

namespace tegula::python {
namespace {

using namespace nb::literals;

const std::string kEncode = "hans.encode: ";
const std::string kDecode = "hans.decode: ";

// Makes a buffer of so many bytes, and keeps it alive.
using Maker = std::function<View*(int64_t)>;

// A buffer may have any dtype and shape, since Ascend's have the dtype of the tensor.
std::span<std::byte> BytesOf(const std::string& call, const char* name, const View* view) {
  if (view == nullptr) return {};
  const TensorView& tensor = view->tensor;
  const Dims dense = DenseStrides(tensor.shape, tensor.dtype);
  const int64_t bytes = ElementCount(tensor.shape) * SizeOf(tensor.dtype);
  for (int i = 0; i < dense.size() && bytes != 0; ++i) {
    if (tensor.shape[i] != 1 && tensor.strides[i] != dense[i]) {
      throw InvalidArgument(call + name + " is not contiguous; pass an array that is");
    }
  }
  return {static_cast<std::byte*>(tensor.data), static_cast<size_t>(bytes)};
}

std::span<int32_t> PdfOf(const std::string& call, const View* pdf) {
  if (pdf == nullptr) return {};
  if (pdf->tensor.dtype != DType::kI32) {
    throw InvalidType(call + "pdf has dtype " + std::string(NameOf(pdf->tensor.dtype)) +
                      "; pass int32");
  }
  if (reinterpret_cast<uintptr_t>(pdf->tensor.data) % sizeof(int32_t) != 0) {
    throw InvalidArgument(call + "pdf is misaligned; pass a copy of it");
  }
  return {static_cast<int32_t*>(pdf->tensor.data),
          BytesOf(call, "pdf", pdf).size() / sizeof(int32_t)};
}

// An empty span would mean that there is nothing to copy.
std::span<int32_t> PdfToCopy(const View* pdf) {
  const std::span<int32_t> counts = PdfOf(kEncode, pdf);
  if (pdf != nullptr && counts.empty())
    throw InvalidArgument(kEncode + "pdf is empty; pass 256 counts");
  return counts;
}

hans::Buffers BuffersOf(const std::string& call, const View& pdf, const View& mantissa,
                        const View* fixed, const View* var) {
  return {PdfOf(call, &pdf), BytesOf(call, "mantissa", &mantissa), BytesOf(call, "fixed", fixed),
          BytesOf(call, "var", var)};
}

hans::Allocate AllocatorOf(const Maker& make) {
  if (!make) return {};
  return [&make](int64_t bytes) { return BytesOf(kEncode, "a new buffer", make(bytes)); };
}

auto AsTuple(const hans::Sizes& sizes) {
  return std::tuple(sizes.mantissa, sizes.fixed, sizes.var);
}

}  // namespace

void BindHans(nb::module_& module) {
  module.def(
      "hans_safe_sizes",
      [](const Dims& shape, DType dtype, bool reshuff, int64_t max_cores,
         std::optional<int64_t> fixed_bytes) {
        const hans::Options options{.reshuff = reshuff, .max_cores = max_cores};
        return AsTuple(hans::SafeSizes(ElementCount(shape), dtype, options, fixed_bytes));
      },
      "shape"_a, "dtype"_a, "reshuff"_a, "max_cores"_a, "fixed_bytes"_a.none());

  module.def(
      "hans_used_bytes",
      [](const nb::bytes& header) {
        return AsTuple(hans::UsedBytes(std::as_bytes(std::span(header.c_str(), header.size()))));
      },
      "header"_a);

  module.def(
      "hans_encode_workspace_bytes",
      [](const View& input, Device device) {
        return hans::EncodeWorkspaceBytes(input.tensor, device);
      },
      "input"_a, "device"_a);

  module.def(
      "hans_decode_workspace_bytes",
      [](const View& output, Device device) {
        return hans::DecodeWorkspaceBytes(ElementCount(output.tensor.shape), device);
      },
      "output"_a, "device"_a);

  module.def(
      "hans_encode",
      [](const View& input, const View& pdf, const View& mantissa, const View* fixed,
         const View* var, const Maker& make_fixed, const Maker& make_var, bool count_pdf,
         bool reshuff, int64_t max_cores, const View* copy_pdf_from, const Context& context) {
        hans::EncodeToFit(input.tensor, BuffersOf(kEncode, pdf, mantissa, fixed, var),
                          {AllocatorOf(make_fixed), AllocatorOf(make_var)},
                          {count_pdf, reshuff, max_cores, PdfToCopy(copy_pdf_from)}, context);
      },
      "input"_a, "pdf"_a, "mantissa"_a, "fixed"_a.none(), "var"_a.none(), "make_fixed"_a.none(),
      "make_var"_a.none(), "count_pdf"_a, "reshuff"_a, "max_cores"_a, "copy_pdf_from"_a.none(),
      "context"_a, nb::call_guard<nb::gil_scoped_release>());

  module.def(
      "hans_decode",
      [](const View& pdf, const View& mantissa, const View& fixed, const View& var,
         const View& output, bool reshuff, const Context& context) {
        hans::Decode(BuffersOf(kDecode, pdf, mantissa, &fixed, &var), output.tensor, reshuff,
                     context);
      },
      "pdf"_a, "mantissa"_a, "fixed"_a, "var"_a, "output"_a, "reshuff"_a, "context"_a,
      nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace tegula::python

#include "core/checks.h"

#include <cstdint>

#include "core/message.h"

namespace tegula {
namespace {

struct AddressRange {
  uintptr_t begin = 0;
  uintptr_t end = 0;
};

AddressRange RangeOf(const ConstTensorView& view) {
  const auto address = reinterpret_cast<uintptr_t>(view.data);
  AddressRange range{address, address + SizeOf(view.dtype)};
  for (int i = 0; i < view.shape.size(); ++i) {
    if (view.shape[i] == 0) return {};
    const auto reach = static_cast<uintptr_t>(view.shape[i] - 1) * view.strides[i];
    (view.strides[i] < 0 ? range.begin : range.end) += reach;
  }
  return range;
}

}  // namespace

bool IsDense(const ConstTensorView& view) {
  if (ElementCount(view.shape) == 0) return true;
  int64_t stride = SizeOf(view.dtype);
  for (int i = view.shape.size() - 1; i >= 0; --i) {
    if (view.shape[i] != 1 && view.strides[i] != stride) return false;
    stride *= view.shape[i];
  }
  return true;
}

void CheckStrides(std::string_view call, std::string_view name, const ConstTensorView& view) {
  if (view.strides.size() != view.shape.size()) {
    Fail(call, name, " has shape ", view.shape, " but strides ", view.strides,
         "; pass one stride an axis");
  }
}

void CheckInput(std::string_view call, std::string_view name, const ConstTensorView& view) {
  CheckStrides(call, name, view);
  if (view.data == nullptr && ElementCount(view.shape) != 0) {
    Fail(call, name, " has shape ", view.shape, " but a null address");
  }
}

void CheckOutput(std::string_view call, std::string_view name, const ConstTensorView& view,
                 DType dtype) {
  CheckInput(call, name, view);
  if (view.dtype != dtype) {
    Fail<InvalidType>(call, name, " has dtype ", NameOf(view.dtype), "; pass ", NameOf(dtype));
  }
  if (!IsDense(view)) {
    Fail(call, name, " has byte strides ", view.strides, "; pass a dense tensor, with strides ",
         DenseStrides(view.shape, dtype));
  }
  if ((reinterpret_cast<uintptr_t>(view.data) & (SizeOf(dtype) - 1)) != 0) {
    Fail(call, name, " is misaligned; pass an address that is a multiple of ", SizeOf(dtype));
  }
}

void CheckApart(std::string_view call, std::string_view name_a, const ConstTensorView& a,
                std::string_view name_b, const ConstTensorView& b) {
  const AddressRange first = RangeOf(a);
  const AddressRange second = RangeOf(b);
  if (first.begin < second.end && second.begin < first.end) {
    Fail(call, name_a, " overlaps ", name_b, " in memory; pass separate buffers");
  }
}

}  // namespace tegula

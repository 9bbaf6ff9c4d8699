#include "copy/strided.h"

#include "core/checks.h"
#include "core/message.h"

namespace tegula {

Source SourceOf(const ConstTensorView& view, const Dims& shape, int64_t element_size) {
  Source source{static_cast<const std::byte*>(view.data), element_size};
  if (ElementCount(shape) == 0) {
    source.axes.Append({0, element_size, 1});
    return source;
  }
  const Dims steps = DenseStrides(shape, DType::kU8);
  const int missing = shape.size() - view.shape.size();
  for (int i = 0; i < shape.size(); ++i) {
    const bool repeats = i < missing || view.shape[i - missing] == 1;
    source.axes.Append({shape[i], repeats ? 0 : view.strides[i - missing], steps[i]});
  }
  return source;
}

Source SourceOf(const ConstTensorView& view, const Dims& shape) {
  return SourceOf(view, shape, SizeOf(view.dtype));
}

Target TargetOf(const TensorView& view) {
  const Source source = SourceOf(view, view.shape);
  return {static_cast<std::byte*>(view.data), source.element_size, source.axes};
}

void CheckBroadcast(std::string_view call, std::string_view name, const Dims& from,
                    const Dims& to) {
  const int missing = to.size() - from.size();
  if (missing < 0) {
    Fail(call, name, " has shape ", from, ", which does not broadcast to ", to, "; pass at most ",
         to.size(), to.size() == 1 ? " axis" : " axes");
  }
  for (int i = 0; i < from.size(); ++i) {
    if (from[i] == 1 || from[i] == to[i + missing]) continue;
    Fail(call, name, " has shape ", from, ", which does not broadcast to ", to, "; axis ",
         i - from.size(), " must have extent 1",
         to[i + missing] == 1 ? "" : Concat(" or ", to[i + missing]));
  }
}

void CheckTarget(std::string_view call, std::string_view name, const ConstTensorView& view,
                 DType dtype, const Dims& shape) {
  CheckStrides(call, name, view);
  if (view.shape != shape) Fail(call, name, " has shape ", view.shape, "; pass shape ", shape);
  CheckOutput(call, name, {view.data, view.dtype, shape}, dtype);
  if (ElementCount(shape) == 0) return;
  const int64_t size = SizeOf(dtype);
  int64_t span = size;
  for (int i = shape.size() - 1; i >= 0; --i) {
    if (shape[i] == 1) continue;
    const int64_t stride = view.strides[i];
    if (i == shape.size() - 1 ? stride != size : stride < span || stride % size != 0) {
      Fail(call, name, " has byte strides ", view.strides,
           "; pass a row-major tensor, with gaps between rows at most");
    }
    span += (shape[i] - 1) * stride;
  }
}

}  // namespace tegula

#include "select/entry.h"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <utility>

#include "core/checks.h"
#include "core/message.h"
#include "select/backends.h"

namespace tegula {
namespace {

struct Backend {
  decltype(&cpu::SelectRoutes) routes;
  decltype(&cpu::DescribeSelect) describe;
  decltype(&cpu::RunSelect) run;
};

Backend BackendFor(const SelectProblem& problem, Device device) {
  if (device != Device::kCuda) return {cpu::SelectRoutes, cpu::DescribeSelect, cpu::RunSelect};
  if (problem.wanted == Wanted::kOneRank)
    return {cuda::SelectRoutes, cuda::DescribeSelect, cuda::RunSelect};
  return {cuda::sort::SelectRoutes, cuda::sort::DescribeSelect, cuda::sort::RunSelect};
}

}  // namespace

Reduction::Reduction(std::string_view call, const Dims& shape, OptionalAxis axis)
    : call_(call), shape_(shape), length_(ElementCount(shape)) {
  if (!axis) {
    covered_.set();
    return;
  }
  length_ = 1;
  Cover(*axis);
}

Reduction::Reduction(std::string_view call, const Dims& shape, const std::optional<Dims>& axes)
    : Reduction(call, shape, OptionalAxis()) {
  if (!axes) return;
  covered_.reset();
  length_ = 1;
  for (const int64_t axis : *axes) Cover(axis);
}

void Reduction::Cover(int64_t axis) {
  const int rank = std::max(shape_.size(), 1);  // A scalar is one slice of one element.
  if (axis < -rank || axis >= rank) {
    Fail<InvalidAxis>(call_, "axis is ", axis, ", but the shape is ", shape_,
                      "; pass an axis from ", -rank, " to ", rank - 1);
  }
  const auto index = static_cast<int>(axis < 0 ? axis + rank : axis);
  if (covered_[index]) Fail(call_, "axis ", index, " is named twice; name each axis once");
  covered_.set(index);
  if (!shape_.empty()) length_ *= shape_[index];
}

std::string Reduction::Describe() const {
  Dims axes;
  for (int i = 0; i < shape_.size(); ++i) {
    if (Covers(i)) axes.push_back(i);
  }
  const std::string size = Concat(" has ", length_, length_ == 1 ? " element" : " elements");
  if (covered_.all() || axes.empty()) return Concat("shape ", shape_, size);
  if (axes.size() == 1) return Concat("axis ", axes[0], " of shape ", shape_, size);
  return Concat("a slice over axes ", axes, " of shape ", shape_, size);
}

Dims Reduction::ShapeAfter(bool keepdims, Dims leading) const {
  for (int i = 0; i < shape_.size(); ++i) {
    if (keepdims || !Covers(i)) leading.push_back(Covers(i) ? 1 : shape_[i]);
  }
  return leading;
}

void Reduction::CheckNotEmpty() const {
  if (length_ == 0) Fail(call_, Describe(), "; selecting needs 1 or more");
}

void Reduction::CheckK(int64_t k, int64_t least) const {
  if (k < least || k > length_) {
    Fail(call_, "k is ", k, ", but ", Describe(), "; pass k from ", least, " to ", length_);
  }
}

void Reduction::CheckShape(std::string_view name, const Dims& result, const Dims& leading) const {
  const bool keepdims = result.size() == leading.size() + shape_.size();
  if (result != ShapeAfter(keepdims, leading)) {
    Fail(call_, name, " has shape ", result, "; pass shape ", ShapeAfter(false, leading), " or ",
         ShapeAfter(true, leading));
  }
}

SelectCall::SelectCall(const ConstTensorView& input, const Reduction& reduction,
                       int64_t kept_extent)
    : input_(input) {
  CheckStrides(reduction.call(), "the input", input);
  problem.call = reduction.call();
  problem.dtype = input.dtype;
  problem.element_size = SizeOf(input.dtype);
  problem.slice_length = reduction.length();
  int64_t inside = reduction.length();
  for (int i = 0; i < input.shape.size() && inside != 0; ++i) {
    if (!reduction.Covers(i)) continue;
    inside /= input.shape[i];
    problem.slice.Append({input.shape[i], input.strides[i], inside});
  }
  CollapseBatch(reduction, kept_extent);
}

void SelectCall::CollapseBatch(const Reduction& reduction, int64_t kept_extent) {
  Axis axes[kMaxRank];
  int count = 0;
  int64_t out_stride = 1;
  problem.slice_count = kept_extent == 0 ? 0 : 1;
  for (int i = input_.shape.size() - 1; i >= 0; --i) {
    if (reduction.Covers(i)) {
      if (kept_extent > 1) problem.result_stride = out_stride;
      out_stride *= std::exchange(kept_extent, 1);
      continue;
    }
    Axis axis{input_.shape[i], input_.strides[i], out_stride};
    if (axis.in_stride < 0) {
      first_.in += (axis.extent - 1) * axis.in_stride;
      first_.out += (axis.extent - 1) * axis.out_stride;
      axis = {axis.extent, -axis.in_stride, -axis.out_stride};
    }
    axes[count++] = axis;
    out_stride *= axis.extent;
    problem.slice_count *= axis.extent;
  }
  // A broadcast axis goes outside, where it does not break up a run of memory.
  const auto outward = [](const Axis& axis) {
    return std::pair(axis.in_stride == 0 ? std::numeric_limits<int64_t>::max() : axis.in_stride,
                     std::abs(axis.out_stride));
  };
  std::ranges::sort(axes, axes + count, std::greater(), outward);
  for (int i = 0; i < count; ++i) problem.batch.Append(axes[i]);
}

std::vector<std::string_view> SelectCall::Routes(Device device) const {
  return BackendFor(problem, device).routes(problem);
}

void SelectCall::CheckRoute(const Context& context) const {
  if (context.route.empty()) return;
  const std::vector<std::string_view> routes = Routes(context.device);
  if (std::ranges::find(routes, context.route) == routes.end()) {
    Fail(problem.call, "route ", context.route, " cannot serve this call; use one of ",
         Join(routes));
  }
}

SelectPlan SelectCall::Plan(const Context& context) const {
  CheckRoute(context);
  return BackendFor(problem, context.device).describe(problem, context.route);
}

void SelectCall::Run(const TensorView& values, void* indices, const Context& context) {
  CheckRoute(context);
  if (problem.slice_count == 0) return;
  problem.input = static_cast<const std::byte*>(input_.data) + first_.in;
  problem.values = static_cast<std::byte*>(values.data) + first_.out * SizeOf(values.dtype);
  if (indices != nullptr) problem.indices = static_cast<int64_t*>(indices) + first_.out;
  BackendFor(problem, context.device).run(problem, context);
}

void CheckValuesAndIndices(std::string_view call, const ConstTensorView& input,
                           const ConstTensorView& values, const ConstTensorView& indices) {
  CheckInput(call, "the input", input);
  CheckOutput(call, "values", values, input.dtype);
  CheckOutput(call, "indices", indices, DType::kI64);
  CheckApart(call, "values", values, "the input", input);
  CheckApart(call, "indices", indices, "the input", input);
  CheckApart(call, "values", values, "indices", indices);
}

}  // namespace tegula

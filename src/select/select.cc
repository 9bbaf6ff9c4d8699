// The entry of the select family: validates a call, collapses its shape and picks the back end.
#include "tegula/select.h"

#include <algorithm>
#include <cstdlib>
#include <limits>

#include "core/checks.h"
#include "core/dtype.h"
#include "core/message.h"
#include "select/backends.h"

namespace tegula {
namespace {

// The axes [begin, end) that a query reduces, and the number of elements along them.
struct Reduction {
  int begin;
  int end;
  int64_t length;

  bool Covers(int axis) const { return begin <= axis && axis < end; }
};

std::string DescribeSlice(const Dims& shape, const SelectQuery& query) {
  return query.axis ? Concat("axis ", *query.axis, " of shape ", shape) : Concat("shape ", shape);
}

Reduction CheckQuery(const Dims& shape, const SelectQuery& query) {
  const std::string_view call = NameOf(query.op);
  Reduction reduction{0, shape.size(), ElementCount(shape)};
  if (query.axis) {
    const int rank = std::max(shape.size(), 1);  // A scalar is one slice of one element.
    if (*query.axis < -rank || *query.axis >= rank) {
      Fail<InvalidAxis>(call, "axis is ", *query.axis, ", but the shape is ", shape,
                        "; pass an axis from ", -rank, " to ", rank - 1);
    }
    const auto axis = static_cast<int>(*query.axis < 0 ? *query.axis + rank : *query.axis);
    if (!shape.empty()) reduction = {axis, axis + 1, shape[axis]};
  }
  if (reduction.length == 0) {
    Fail(call, DescribeSlice(shape, query), " has 0 elements; selecting needs 1 or more");
  }
  if (query.op == SelectOp::kKthValue && (query.k < 1 || query.k > reduction.length)) {
    Fail(call, "k is ", query.k, ", but ", DescribeSlice(shape, query), " has ", reduction.length,
         reduction.length == 1 ? " element" : " elements", "; pass k from 1 to ", reduction.length);
  }
  return reduction;
}

Dims ShapeAfter(const Reduction& reduction, const Dims& shape, bool keepdims) {
  Dims reduced;
  for (int i = 0; i < shape.size(); ++i) {
    if (!reduction.Covers(i)) {
      reduced.push_back(shape[i]);
    } else if (keepdims) {
      reduced.push_back(1);
    }
  }
  return reduced;
}

RankRule RuleFor(const SelectQuery& query, DType dtype, int64_t length) {
  if (query.op == SelectOp::kKthValue) return {query.k - 1};
  RankRule rule{(length - 1) / 2};
  if (InfoOf(dtype).kind == DTypeKind::kFloat) {
    rule.nans = query.op == SelectOp::kMedian ? NanRule::kPropagate : NanRule::kSkip;
  }
  return rule;
}

// Fills `problem.batch` so that it follows memory, and returns the offsets of its first step.
Offsets CollapseBatch(const ConstTensorView& input, const Reduction& reduction,
                      SelectProblem& problem) {
  Axis axes[kMaxRank];
  int count = 0;
  Offsets first;
  problem.slice_count = 1;
  for (int i = input.shape.size() - 1; i >= 0; --i) {
    if (reduction.Covers(i)) continue;
    Axis axis{input.shape[i], input.strides[i], problem.slice_count};
    if (axis.in_stride < 0) {
      first.in += (axis.extent - 1) * axis.in_stride;
      first.out += (axis.extent - 1) * axis.out_stride;
      axis = {axis.extent, -axis.in_stride, -axis.out_stride};
    }
    axes[count++] = axis;
    problem.slice_count *= axis.extent;
  }
  // A broadcast axis goes outside, where it does not break up a run of memory.
  const auto outward = [](const Axis& axis) {
    return std::pair(axis.in_stride == 0 ? std::numeric_limits<int64_t>::max() : axis.in_stride,
                     std::abs(axis.out_stride));
  };
  std::ranges::sort(axes, axes + count, std::greater(), outward);
  for (int i = 0; i < count; ++i) problem.batch.Append(axes[i]);
  return first;
}

// Fills `problem` but for its addresses, and returns the offsets to add to those.
Offsets Collapse(const ConstTensorView& input, const SelectQuery& query, const Reduction& reduction,
                 SelectProblem& problem) {
  problem.call = NameOf(query.op);
  problem.dtype = input.dtype;
  problem.element_size = SizeOf(input.dtype);
  problem.rule = RuleFor(query, input.dtype, reduction.length);
  problem.slice_length = reduction.length;
  int64_t inside = reduction.length;
  for (int i = reduction.begin; i < reduction.end; ++i) {
    inside /= input.shape[i];
    problem.slice.Append({input.shape[i], input.strides[i], inside});
  }
  return CollapseBatch(input, reduction, problem);
}

SelectProblem ProblemToPlan(const ConstTensorView& input, const SelectQuery& query) {
  CheckStrides(NameOf(query.op), "the input", input);
  SelectProblem problem;
  Collapse(input, query, CheckQuery(input.shape, query), problem);
  return problem;
}

std::vector<std::string_view> RoutesOn(Device device, const SelectProblem& problem) {
  return device == Device::kCuda ? cuda::SelectRoutes(problem) : cpu::SelectRoutes(problem);
}

void CheckRoute(const SelectProblem& problem, const Context& context) {
  if (context.route.empty()) return;
  const std::vector<std::string_view> routes = RoutesOn(context.device, problem);
  if (std::ranges::find(routes, context.route) == routes.end()) {
    Fail(problem.call, "route ", context.route, " cannot serve this call; use one of ",
         Join(routes));
  }
}

void CheckResult(std::string_view call, std::string_view name, const ConstTensorView& result,
                 DType dtype, const ConstTensorView& input, const Reduction& reduction) {
  CheckOutput(call, name, result, dtype);
  const bool keepdims = result.shape.size() == input.shape.size();
  if (result.shape != ShapeAfter(reduction, input.shape, keepdims)) {
    Fail(call, name, " has shape ", result.shape, "; pass shape ",
         ShapeAfter(reduction, input.shape, false), " or ",
         ShapeAfter(reduction, input.shape, true));
  }
  CheckApart(call, name, result, "the input", input);
}

}  // namespace

std::string_view NameOf(SelectOp op) {
  if (op == SelectOp::kKthValue) return "kthvalue";
  return op == SelectOp::kMedian ? "median" : "nanmedian";
}

Dims ReducedShape(const Dims& shape, const SelectQuery& query, bool keepdims) {
  return ShapeAfter(CheckQuery(shape, query), shape, keepdims);
}

SelectPlan PlanSelect(const ConstTensorView& input, const SelectQuery& query,
                      const Context& context) {
  const SelectProblem problem = ProblemToPlan(input, query);
  CheckRoute(problem, context);
  return context.device == Device::kCuda ? cuda::DescribeSelect(problem, context.route)
                                         : cpu::DescribeSelect(problem, context.route);
}

std::vector<std::string_view> EligibleRoutes(const ConstTensorView& input, const SelectQuery& query,
                                             Device device) {
  return RoutesOn(device, ProblemToPlan(input, query));
}

void Select(const ConstTensorView& input, const SelectQuery& query, const TensorView& values,
            const TensorView& indices, const Context& context) {
  const std::string_view call = NameOf(query.op);
  CheckInput(call, "the input", input);
  const Reduction reduction = CheckQuery(input.shape, query);
  CheckResult(call, "values", values, input.dtype, input, reduction);
  CheckResult(call, "indices", indices, DType::kI64, input, reduction);
  CheckApart(call, "values", values, "indices", indices);

  SelectProblem problem;
  const Offsets first = Collapse(input, query, reduction, problem);
  CheckRoute(problem, context);
  if (problem.slice_count == 0) return;
  problem.input = static_cast<const std::byte*>(input.data) + first.in;
  problem.values = static_cast<std::byte*>(values.data) + first.out * problem.element_size;
  problem.indices = static_cast<int64_t*>(indices.data) + first.out;
  (context.device == Device::kCuda ? cuda::RunSelect : cpu::RunSelect)(problem, context);
}

void KthValue(const ConstTensorView& input, int64_t k, OptionalAxis axis, const TensorView& values,
              const TensorView& indices, const Context& context) {
  Select(input, {SelectOp::kKthValue, axis, k}, values, indices, context);
}

void Median(const ConstTensorView& input, OptionalAxis axis, const TensorView& values,
            const TensorView& indices, const Context& context) {
  Select(input, {SelectOp::kMedian, axis}, values, indices, context);
}

void NanMedian(const ConstTensorView& input, OptionalAxis axis, const TensorView& values,
               const TensorView& indices, const Context& context) {
  Select(input, {SelectOp::kNanMedian, axis}, values, indices, context);
}

}  // namespace tegula

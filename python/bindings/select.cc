#include "tegula/select.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings.h"

namespace tegula::python {

using namespace nb::literals;

void BindSelect(nb::module_& module) {
  nb::enum_<SelectOp> ops(module, "SelectOp");
  for (const SelectOp op : {SelectOp::kKthValue, SelectOp::kMedian, SelectOp::kNanMedian}) {
    ops.value(NameOf(op).data(), op);
  }

  module.def(
      "reduced_shape",
      [](const View& input, SelectOp op, OptionalAxis axis, int64_t k, bool keepdims) {
        return ReducedShape(input.tensor.shape, {op, axis, k}, keepdims);
      },
      "input"_a, "op"_a, "axis"_a.none(), "k"_a, "keepdims"_a);

  module.def(
      "plan_select",
      [](const View& input, SelectOp op, OptionalAxis axis, int64_t k, const Context& context) {
        const SelectPlan plan = PlanSelect(input.tensor, {op, axis, k}, context);
        return std::tuple(plan.route, plan.slice_count, plan.slice_length, plan.slices_per_task,
                          plan.tasks_per_slice, plan.threads, plan.workspace_bytes);
      },
      "input"_a, "op"_a, "axis"_a.none(), "k"_a, "context"_a);

  module.def(
      "eligible_routes",
      [](const View& input, SelectOp op, OptionalAxis axis, int64_t k, Device device) {
        return EligibleRoutes(input.tensor, {op, axis, k}, device);
      },
      "input"_a, "op"_a, "axis"_a.none(), "k"_a, "device"_a);

  module.def(
      "select",
      [](const View& input, SelectOp op, OptionalAxis axis, int64_t k, const View& values,
         const View& indices, const Context& context) {
        Select(input.tensor, {op, axis, k}, values.tensor, indices.tensor, context);
      },
      "input"_a, "op"_a, "axis"_a.none(), "k"_a, "values"_a, "indices"_a, "context"_a,
      nb::call_guard<nb::gil_scoped_release>());
}

}  // namespace tegula::python

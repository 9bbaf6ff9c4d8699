#include "tegula/mask.h"

#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>

#include "bindings.h"

namespace tegula::python {
namespace {

// An int is tried as each integer type first, so it arrives exactly.
using Second = std::variant<const View*, const ElementBits*, int64_t, uint64_t, double>;

Operand OperandOf(const Second& second) {
  return std::visit(
      []<class T>(const T& value) {
        if constexpr (std::is_same_v<T, const View*>) {
          return Operand(value->tensor);
        } else if constexpr (std::is_pointer_v<T>) {
          return Operand(*value);
        } else {
          return Operand(static_cast<Scalar>(value));
        }
      },
      second);
}

void BindPlans(nb::module_& module) {
  module.def("plan_compare", [](const View& input, const Second& other, const Context& context) {
    return PlanCompare(input.tensor, OperandOf(other), context);
  });
  module.def("plan_where", [](const View& input, const Second& other, const Context& context) {
    return PlanWhere(input.tensor, OperandOf(other), context);
  });
  module.def("plan_unpack_mask", &PlanUnpackMask);
  module.def("plan_count_mask", &PlanCountMask);
}

}  // namespace

void BindMask(nb::module_& module) {
  const nb::call_guard<nb::gil_scoped_release> without_gil;
  nb::class_<ElementBits>(module, "ElementBits").def(nb::init<uint64_t>());
  BindPlans(module);
  module.def("mask_shape", [](const View& input) { return MaskShape(input.tensor.shape); });
  module.def("unpacked_shape",
             [](const View& mask, int64_t cols) { return UnpackedShape(mask.tensor.shape, cols); });
  module.def(
      "compare",
      [](const View& input, std::string_view op, const Second& other, const View& mask,
         const Context& context) {
        Compare(input.tensor, ParseCompareMode(op), OperandOf(other), mask.tensor, context);
      },
      without_gil);
  module.def(
      "where",
      [](const View& mask, const View& if_set, const Second& if_clear, const View& output,
         const Context& context) {
        Where(mask.tensor, if_set.tensor, OperandOf(if_clear), output.tensor, context);
      },
      without_gil);
  module.def(
      "pack_mask",
      [](const View& flags, const View& mask, const Context& context) {
        PackMask(flags.tensor, mask.tensor, context);
      },
      without_gil);
  module.def(
      "unpack_mask",
      [](const View& mask, const View& flags, const Context& context) {
        UnpackMask(mask.tensor, flags.tensor, context);
      },
      without_gil);
  module.def(
      "count_mask",
      [](const View& mask, int64_t cols, const View& counts, const Context& context) {
        CountMask(mask.tensor, cols, counts.tensor, context);
      },
      without_gil);
}

}  // namespace tegula::python

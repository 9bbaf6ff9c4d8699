// Views of Python arrays. DLPack is not used: it cannot carry ml_dtypes arrays or strides that are
// no multiple of the element, and costs more than a small call does.
#include <nanobind/stl/string_view.h>

#include <memory>
#include <string>

#include "bindings.h"

namespace tegula::python {
namespace {

using namespace nb::literals;

// No format is requested, since NumPy has none to give for the dtypes of ml_dtypes.
View ViewOfBuffer(nb::object array, DType dtype) {
  Py_buffer buffer;
  if (PyObject_GetBuffer(array.ptr(), &buffer, PyBUF_STRIDES) != 0) throw nb::python_error();
  const std::unique_ptr<Py_buffer, decltype(&PyBuffer_Release)> release(&buffer, PyBuffer_Release);
  const auto rank = static_cast<size_t>(buffer.ndim);
  return {{buffer.buf, dtype, Dims(buffer.shape, rank), Dims(buffer.strides, rank)},
          std::move(array)};
}

View ViewOfAddress(nb::object owner, uintptr_t address, DType dtype, const Dims& shape,
                   Dims strides, int64_t stride_unit) {
  for (int i = 0; i < strides.size(); ++i) strides[i] *= stride_unit;
  return {{reinterpret_cast<void*>(address), dtype, shape, strides}, std::move(owner)};
}

}  // namespace

void BindView(nb::module_& module) {
  // As an IntEnum it hashes without running Python code.
  nb::enum_<DType> dtypes(module, "DType", nb::is_arithmetic());
  for (int i = 0; i < kDTypeCount; ++i) {
    const auto dtype = static_cast<DType>(i);
    dtypes.value(std::string(NameOf(dtype)).c_str(), dtype);
  }
  module.def("parse_dtype", &ParseDType, "name"_a);

  nb::class_<View>(module, "View")
      .def_prop_ro("dtype", [](const View& view) { return view.tensor.dtype; })
      .def_prop_ro("shape", [](const View& view) { return view.tensor.shape; });
  module.def("view_of_buffer", &ViewOfBuffer);
  module.def("view_of_address", &ViewOfAddress, "owner"_a, "address"_a, "dtype"_a, "shape"_a,
             "strides"_a, "stride_unit"_a);
  module.def(
      "view_to_plan",
      [](DType dtype, const Dims& shape) {
        return View{{nullptr, dtype, shape}};
      },
      "dtype"_a, "shape"_a);
}

}  // namespace tegula::python

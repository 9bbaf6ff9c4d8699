#include "bindings.h"

namespace tegula::python {

void BindMask(nb::module_&) {}

}  // namespace tegula::python

#include "bindings.h"

namespace tegula::python {

void BindLayout(nb::module_&) {}

}  // namespace tegula::python

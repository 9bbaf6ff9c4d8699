#include "bindings.h"

namespace tegula::python {

void BindFrame(nb::module_&) {}

}  // namespace tegula::python

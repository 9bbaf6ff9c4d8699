#include "bindings.h"

namespace tegula::python {

void BindHans(nb::module_&) {}

}  // namespace tegula::python

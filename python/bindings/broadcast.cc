#include "bindings.h"

namespace tegula::python {

void BindBroadcast(nb::module_&) {}

}  // namespace tegula::python

// What `recfeed._core.system` cannot do in Python.
#include "core/system.h"

#include <nanobind/nanobind.h>

namespace rf::python {

void bind_system([[maybe_unused]] nanobind::module_& m) {
#if !defined(_WIN32)
  m.def("die_with", &system::die_with);
#endif
}

}  // namespace rf::python

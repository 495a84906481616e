#pragma once

#include <nanobind/nanobind.h>

namespace sampan::python {

// What parameter servers and their trainers need.
void bind_servers(nanobind::module_& module);

}  // namespace sampan::python

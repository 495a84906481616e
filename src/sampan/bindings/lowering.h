#pragma once

#include <nanobind/nanobind.h>

namespace sampan::python {

void bind_lowering(nanobind::module_& module);

}  // namespace sampan::python

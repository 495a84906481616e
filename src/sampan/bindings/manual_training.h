#pragma once

#include <nanobind/nanobind.h>

namespace sampan::python {

void bind_manual_training(nanobind::module_& module);

}  // namespace sampan::python

#pragma once

#include <nanobind/nanobind.h>

namespace sampan::python {

void bind_by_hand(nanobind::module_& module);

}  // namespace sampan::python

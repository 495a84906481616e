#pragma once

#include <nanobind/nanobind.h>

namespace sampan::python {

void bind_gpu(nanobind::module_& module);

}  // namespace sampan::python

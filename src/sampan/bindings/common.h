#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <nanobind/typing.h>

#include <algorithm>

#include "sampan/base/error.h"
#include "sampan/bindings/python.h"
#include "sampan/runtime/network.h"

// What the files that define the module's classes share.

namespace sampan::python {

namespace nb = nanobind;

using Names = std::vector<std::string>;
using Unlocked = nb::call_guard<WithoutGil>;
using NumpyArray = nb::object;

// A class of its own, since nanobind would turn a Batch into a dict.
struct FedBatch {
  Batch values;
};

// A flat NumPy array with a copy of the items.
template <class T>
NumpyArray to_numpy(const T* items, Index count) {
  const std::string type = text(std::is_integral_v<T> ? "i" : "f", sizeof(T));
  // An import takes longer than a small copy. This one may release the GIL, so no guard may wait.
  static nb::handle empty;
  if (!empty) empty = nb::getattr(nb::module_::import_("numpy"), "empty").release();
  NumpyArray array = empty(count, type);
  Py_buffer view;
  if (PyObject_GetBuffer(array.ptr(), &view, PyBUF_CONTIG) != 0) throw PendingError();
  std::copy_n(items, count, static_cast<T*>(view.buf));
  PyBuffer_Release(&view);
  return array;
}

// An optimizer's settings.
using Settings = nb::typed<nb::dict, std::string, nb::any>;
Attributes to_attributes(const Settings& settings);

// Each is defined in the file of its name.
void bind_ctc(nb::module_& module);
void bind_files(nb::module_& module);
void bind_functions(nb::module_& module);
void bind_gpu(nb::module_& module);
void bind_lowering(nb::module_& module);
void bind_manual_training(nb::module_& module);
void bind_servers(nb::module_& module);
void bind_training(nb::module_& module);

}  // namespace sampan::python

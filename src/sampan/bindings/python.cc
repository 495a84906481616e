#include "sampan/bindings/python.h"

#include <unistd.h>

namespace sampan::python {
namespace {

// Taking the GIL can cost a whole switch interval (5 ms) while another thread runs Python code.
constexpr std::chrono::milliseconds kPollPeriod{100};

thread_local WithoutGil* innermost = nullptr;

void take_gil(PyThreadState* state) {
  try {
    PyEval_RestoreThread(state);
  } catch (...) {
    // Before 3.14, an interpreter that is exiting ends a daemon thread here by unwinding its stack,
    // which would abort the process. Wait for the exit instead, as later versions do.
    while (true) pause();
  }
}

}  // namespace

WithoutGil::WithoutGil()
    : state_(PyEval_SaveThread()),
      outer_(std::exchange(innermost, this)),
      next_poll_(std::chrono::steady_clock::now() + kPollPeriod) {}

WithoutGil::~WithoutGil() {
  innermost = outer_;
  take_gil(state_);
}

void WithoutGil::poll() {
  WithoutGil* const self = innermost;
  if (self == nullptr || std::chrono::steady_clock::now() < self->next_poll_) return;
  take_gil(self->state_);
  const bool raised = PyErr_CheckSignals() != 0;
  self->state_ = PyEval_SaveThread();
  self->next_poll_ = std::chrono::steady_clock::now() + kPollPeriod;
  if (raised) throw PendingError();
}

bool is_collection(PyObject* object) {
  if (PyList_Check(object) || PyTuple_Check(object)) return true;
  if (PyUnicode_Check(object) || PyBytes_Check(object) || PyDict_Check(object)) return false;
  if (PyIter_Check(object)) return true;
  if (Py_TYPE(object)->tp_iter == nullptr && PySequence_Check(object) == 0) return false;
  // Asking is the only test: a NumPy array of rank 0 has __iter__, but refuses.
  if (PyObject* iterator = PyObject_GetIter(object)) {
    Py_DECREF(iterator);
    return true;
  }
  if (!PyErr_ExceptionMatches(PyExc_TypeError)) throw PendingError();
  PyErr_Clear();
  return false;
}

Index iterate(PyObject* collection, FunctionRef<void(PyObject*)> visit) {
  constexpr Index kItemsPerSignalCheck = 4096;  // an endless iterator may never run Python code
  const Reference iterator(PyObject_GetIter(collection));
  Index count = 0;
  while (PyObject* next = PyIter_Next(iterator.get())) {
    const Reference item(next);
    visit(item.get());
    if (++count % kItemsPerSignalCheck == 0 && PyErr_CheckSignals() != 0) throw PendingError();
  }
  if (PyErr_Occurred() != nullptr) throw PendingError();
  return count;
}

std::string describe(PyObject* object) {
  const Reference reprlib(PyImport_ImportModule("reprlib"));
  PyObject* const shown = PyObject_CallMethod(reprlib.get(), "repr", "(O)", object);
  if (shown == nullptr) {  // an integer of thousands of digits, for one
    PyErr_Clear();
    return std::string("an object of type ") + Py_TYPE(object)->tp_name;
  }
  const Reference bytes(PyUnicode_AsEncodedString(Reference(shown).get(), "utf-8", "replace"));
  return PyBytes_AS_STRING(bytes.get());
}

}  // namespace sampan::python

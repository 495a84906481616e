#pragma once

// Python.h must come before the standard headers.
#include <Python.h>

#include <chrono>
#include <exception>
#include <string>
#include <utility>

#include "sampan/base/function_ref.h"
#include "sampan/base/types.h"

// The little that the bindings need of the CPython API, kept free of nanobind, which is slow to
// compile.

namespace sampan::python {

// Python's error indicator is set; the caller in Python will see that error.
struct PendingError : std::exception {};

// An owned reference.
class Reference {
 public:
  // Takes over the result of a call of the API. Throws PendingError if that failed.
  explicit Reference(PyObject* result) : object_(result) {
    if (result == nullptr) throw PendingError();
  }
  Reference(Reference&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
  Reference& operator=(Reference&&) = delete;
  ~Reference() { Py_XDECREF(object_); }

  PyObject* get() const { return object_; }

 private:
  PyObject* object_;
};

// Releases the GIL while it lives.
class WithoutGil {
 public:
  WithoutGil();
  ~WithoutGil();
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

  // For RunOptions::poll: now and then lets Python's signal handlers run, and throws PendingError
  // if one raised.
  static void poll();

 private:
  PyThreadState* state_;
  WithoutGil* outer_;  // a signal handler may call the engine too
  std::chrono::steady_clock::time_point next_poll_;
};

// Whether an object is meant as several items. Strings and dicts can be iterated, but are not.
bool is_collection(PyObject* object);

// Calls `visit` with each item of a collection that is neither a list nor a tuple.
Index iterate(PyObject* collection, FunctionRef<void(PyObject*)> visit);

// Calls `visit` with each item of a collection, and returns their number.
template <class Visit>
Index for_each(PyObject* collection, const Visit& visit) {
  if (!PyList_Check(collection) && !PyTuple_Check(collection)) return iterate(collection, visit);
  Index count = 0;
  // Visiting may run Python code, which may change the list.
  for (; count < PySequence_Fast_GET_SIZE(collection); ++count) {
    const Reference item(Py_NewRef(PySequence_Fast_GET_ITEM(collection, count)));
    visit(item.get());
  }
  return count;
}

// A short repr, for messages.
std::string describe(PyObject* object);

}  // namespace sampan::python

#pragma once

#include "sampan/bindings/python.h"

// After Python.h.
#include <array>
#include <optional>
#include <string>

namespace sampan::python {

// A Python or NumPy scalar as a real, or as an id (a whole number of 64 bits, whatever its type).
std::optional<double> to_real(PyObject* object);
std::optional<Index> to_id(PyObject* object);

// Asks for the first numbers of a NumPy array, which are about to be read.
void prefetch_if_array(PyObject* object);

// A view of an array of native numbers, such as a NumPy array with any strides.
class Numbers {
 public:
  // The view is not valid() for any other object.
  explicit Numbers(PyObject* object);
  ~Numbers();
  Numbers(const Numbers&) = delete;
  Numbers& operator=(const Numbers&) = delete;

  bool valid() const { return type_ != Type::kNone; }
  int rank() const { return view_.ndim; }
  Index extent(int axis) const { return view_.shape[axis]; }
  Index size() const { return view_.len / view_.itemsize; }

  // Both write size() items in row-major order.
  void read_reals(Real* out) const;
  // Returns the position of the first item that is no id, or -1.
  Index read_ids(Index* out) const;
  // For messages.
  std::string describe_item(Index position) const;

 private:
  enum class Type : char { kNone, kSigned, kUnsigned, kFloating };

  bool view_numpy_array(PyObject* object);
  template <class Visit>
  void visit_items(const Visit& visit) const;

  Py_buffer view_{};
  // For a view that NumPy did not fill.
  std::array<Py_ssize_t, 3> shape_{};
  std::array<Py_ssize_t, 3> strides_{};
  Type type_ = Type::kNone;
};

}  // namespace sampan::python

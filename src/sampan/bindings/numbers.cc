#include "sampan/bindings/numbers.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <string_view>

#include "sampan/base/error.h"
#include "sampan/base/thread_pool.h"

namespace sampan::python {
namespace {

template <class T>
std::optional<Index> whole(T number) {
  if constexpr (std::is_floating_point_v<T>) {
    if (number != std::floor(number) || std::abs(number) >= 0x1p63) return std::nullopt;
  } else if constexpr (std::is_same_v<T, std::uint64_t>) {
    if (number > std::numeric_limits<Index>::max()) return std::nullopt;
  }
  return static_cast<Index>(number);
}

// Forgets the error of a conversion that failed for its argument; others are the caller's to see.
void clear_conversion_error() {
  if (!PyErr_ExceptionMatches(PyExc_TypeError) && !PyErr_ExceptionMatches(PyExc_ValueError) &&
      !PyErr_ExceptionMatches(PyExc_OverflowError)) {
    throw PendingError();
  }
  PyErr_Clear();
}

// Calls visit(position, item) in row-major order.
template <class T, class Visit>
void walk(const Py_buffer& view, const Visit& visit) {
  const Index size = view.len / view.itemsize;
  const auto load = [](const char* address) {
    T item;
    std::memcpy(&item, address, sizeof item);  // it may be unaligned
    return item;
  };
  const char* row = static_cast<const char*>(view.buf);
  if (PyBuffer_IsContiguous(&view, 'C') != 0) {
    for (Index i = 0; i < size; ++i) visit(i, load(row + (i * sizeof(T))));
    return;
  }
  const int last = view.ndim - 1;
  std::array<Index, PyBUF_MAX_NDIM> place{};
  for (Index done = 0; done < size; done += view.shape[last]) {
    for (Index i = 0; i < view.shape[last]; ++i) {
      visit(done + i, load(row + (i * view.strides[last])));
    }
    for (int axis = last - 1; axis >= 0; --axis) {
      row += view.strides[axis];
      if (++place[axis] < view.shape[axis]) break;
      row -= view.strides[axis] * std::exchange(place[axis], 0);
    }
  }
}

// How NumPy's arrays and their types begin. This is part of its binary interface, and the same in
// versions 1 and 2.
struct TypeFields {
  PyObject head;
  PyTypeObject* scalar_type;
  char kind;
  char code;
  char byte_order;
};

struct ArrayFields {
  PyObject head;
  char* data;
  int rank;
  Py_ssize_t* shape;
  Py_ssize_t* strides;
  PyObject* base;
  const TypeFields* type;
};

// Null for any other object, and for subclasses.
const ArrayFields* as_numpy_array(PyObject* object) {
  static const PyTypeObject* known = nullptr;  // the GIL guards it
  PyTypeObject* const type = Py_TYPE(object);
  // Any class of Python's can have that name, but it is then a heap type.
  if (known == nullptr && PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE) == 0 &&
      std::strcmp(type->tp_name, "numpy.ndarray") == 0) {
    known = type;
  }
  return type == known ? reinterpret_cast<const ArrayFields*>(object) : nullptr;
}

// 0 for a type that is rare in samples.
Index item_bytes_of(const TypeFields& type) {
  if (type.byte_order != '=') return 0;
  switch (type.code) {
    case 'f':
      return sizeof(float);
    case 'd':
      return sizeof(double);
    case 'i':
      return sizeof(int);
    case 'l':
      return sizeof(long);
    default:
      return 0;
  }
}

}  // namespace

void prefetch_if_array(PyObject* object) {
  if (const ArrayFields* array = as_numpy_array(object)) {
    __builtin_prefetch(array->data);
    __builtin_prefetch(array->shape);
  }
}

std::optional<double> to_real(PyObject* object) {
  if (PyFloat_Check(object)) return PyFloat_AS_DOUBLE(object);
  // NumPy would convert its strings, and drop the imaginary part of its complex numbers.
  if (PyUnicode_Check(object) || PyBytes_Check(object) ||
      std::strstr(Py_TYPE(object)->tp_name, "complex") != nullptr) {
    return std::nullopt;
  }
  if (PySequence_Check(object) != 0 && is_collection(object)) return std::nullopt;
  const double number = PyFloat_AsDouble(object);
  if (number != -1 || PyErr_Occurred() == nullptr) return number;
  clear_conversion_error();
  return std::nullopt;
}

std::optional<Index> to_id(PyObject* object) {
  if (PyLong_Check(object) || PyIndex_Check(object) != 0) {
    int overflow = 0;
    const Index id = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (overflow != 0) return std::nullopt;
    if (id != -1 || PyErr_Occurred() == nullptr) return id;
    clear_conversion_error();
  }
  const std::optional<double> number = to_real(object);
  return number ? whole(*number) : std::nullopt;
}

// To export a buffer, NumPy allocates and fills a description, which costs more than a short row.
bool Numbers::view_numpy_array(PyObject* object) {
  const ArrayFields* array = as_numpy_array(object);
  if (array == nullptr || array->rank == 0 || array->rank > std::ssize(shape_)) return false;
  const Index bytes = item_bytes_of(*array->type);
  if (bytes == 0) return false;
  view_.obj = Py_NewRef(object);
  view_.buf = array->data;
  view_.len = view_.itemsize = bytes;
  view_.ndim = array->rank;
  view_.shape = shape_.data();
  view_.strides = strides_.data();
  for (int axis = 0; axis < array->rank; ++axis) {
    view_.len *= shape_[axis] = array->shape[axis];
    strides_[axis] = array->strides[axis];
  }
  type_ = array->type->kind == 'f' ? Type::kFloating : Type::kSigned;
  return true;
}

Numbers::Numbers(PyObject* object) {
  if (view_numpy_array(object)) return;
  // NumPy's dates and strings pose as arrays of bytes; its numbers are read faster as scalars.
  if (PyObject_CheckBuffer(object) == 0 || PySequence_Check(object) == 0 || PyBytes_Check(object)) {
    return;
  }
  if (PyObject_GetBuffer(object, &view_, PyBUF_RECORDS_RO) != 0) {
    PyErr_Clear();
    view_.obj = nullptr;
    return;
  }
  constexpr char kNativeOrder = std::endian::native == std::endian::little ? '<' : '>';
  std::string_view format = view_.format == nullptr ? "B" : view_.format;
  if (format.starts_with('@') || format.starts_with('=') || format.starts_with(kNativeOrder)) {
    format.remove_prefix(1);
  }
  if (format.size() != 1) return;
  const auto among = [&](std::string_view codes) { return codes.find(format) != codes.npos; };
  if (among("bhilqn")) type_ = Type::kSigned;
  if (among("?BHILQN")) type_ = Type::kUnsigned;
  if (among("fd")) type_ = Type::kFloating;
}

Numbers::~Numbers() { PyBuffer_Release(&view_); }

template <class Visit>
void Numbers::visit_items(const Visit& visit) const {
  expect(valid(), "only an array of native numbers is read");
  const Index bytes = view_.itemsize;
  if (type_ == Type::kFloating) {
    return bytes == 4 ? walk<float>(view_, visit) : walk<double>(view_, visit);
  }
  if (type_ == Type::kSigned) {
    if (bytes == 1) return walk<std::int8_t>(view_, visit);
    if (bytes == 2) return walk<std::int16_t>(view_, visit);
    return bytes == 4 ? walk<std::int32_t>(view_, visit) : walk<std::int64_t>(view_, visit);
  }
  if (bytes == 1) return walk<std::uint8_t>(view_, visit);
  if (bytes == 2) return walk<std::uint16_t>(view_, visit);
  return bytes == 4 ? walk<std::uint32_t>(view_, visit) : walk<std::uint64_t>(view_, visit);
}

void Numbers::read_reals(Real* out) const {
  if (type_ == Type::kFloating && view_.itemsize == sizeof(Real) && view_.len > 0 &&
      PyBuffer_IsContiguous(&view_, 'C') != 0) {
    // One core alone reads an image at half the speed of two.
    parallel_ranges(
        view_.len / Index{sizeof(Real)}, 2,
        [&](Range part) {
          std::memcpy(out + part.begin,
                      static_cast<const char*>(view_.buf) + (part.begin * sizeof(Real)),
                      part.size() * sizeof(Real));
        },
        64 / sizeof(Real));
    return;
  }
  visit_items([out](Index position, auto item) { out[position] = static_cast<Real>(item); });
}

Index Numbers::read_ids(Index* out) const {
  Index first_bad = -1;
  visit_items([&](Index position, auto item) {
    const std::optional<Index> id = whole(item);
    out[position] = id.value_or(0);
    if (!id && first_bad < 0) first_bad = position;
  });
  return first_bad;
}

std::string Numbers::describe_item(Index position) const {
  double found = 0;
  visit_items([&](Index i, auto item) {
    if (i == position) found = static_cast<double>(item);
  });
  return describe(Reference(PyFloat_FromDouble(found)).get());
}

}  // namespace sampan::python

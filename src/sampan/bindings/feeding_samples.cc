#include "sampan/bindings/feeding.h"
#include "sampan/bindings/numbers.h"

// After Python.h.
#include <algorithm>
#include <span>

#include "sampan/base/error.h"

namespace sampan::python {
namespace {

// A growing array in the engine's own memory, so that the finished value needs no copy.
template <class T>
class Growing {
 public:
  Index size() const { return size_; }

  void reserve(Index capacity) {
    if (capacity <= items_.size()) return;
    const Array<T> larger(capacity);
    std::copy_n(items_.data(), size_, larger.data());
    items_ = larger;
  }

  T* extend(Index count) {
    if (size_ + count > items_.size()) reserve(std::max<Index>({size_ + count, 2 * size_, 256}));
    return items_.data() + std::exchange(size_, size_ + count);
  }

  void shorten(Index count) { size_ -= count; }
  void push(T item) { *extend(1) = item; }
  Array<T> finish() const { return items_.allocated() ? items_.slice({0, size_}) : Array<T>(0); }

 private:
  Array<T> items_;
  Index size_ = 0;
};

// Nearly every id is an int of at most one internal digit, which needs no call to read.
bool read_short_int(PyObject* object, Index& number) {
  auto* const integer = reinterpret_cast<PyLongObject*>(object);
#if PY_VERSION_HEX >= 0x030C0000
  if (PyUnstable_Long_IsCompact(integer) == 0) return false;
  number = PyUnstable_Long_CompactValue(integer);
#else
  if (Py_SIZE(object) != 0 && Py_SIZE(object) != 1) return false;
  number = Py_SIZE(object) == 0 ? 0 : integer->ob_digit[0];
#endif
  return true;
}

bool is_list_or_tuple(PyObject* object) {
  return PyList_CheckExact(object) || PyTuple_CheckExact(object);
}

// The common case, in a loop that calls no Python code: appends a list or tuple that holds only
// plain ints, or for reals also floats, and returns its length. Otherwise it returns -1.
template <class T>
Index append_plain(PyObject* list, Growing<T>& target) {
  if (!is_list_or_tuple(list)) return -1;
  const Index count = PySequence_Fast_GET_SIZE(list);
  PyObject* const* const items = PySequence_Fast_ITEMS(list);
  T* const out = target.extend(count);
  for (Index i = 0; i < count; ++i) {
    int overflow = 0;
    if (std::is_floating_point_v<T> && PyFloat_CheckExact(items[i])) {
      out[i] = static_cast<T>(PyFloat_AS_DOUBLE(items[i]));
      continue;
    }
    if (PyLong_CheckExact(items[i])) {
      Index number = 0;
      if (!read_short_int(items[i], number))
        number = PyLong_AsLongLongAndOverflow(items[i], &overflow);
      out[i] = static_cast<T>(number);
      if (overflow == 0) continue;
    }
    target.shorten(count);
    return -1;
  }
  return count;
}

// Collects one data layer's cells, a sample at a time.
class ColumnBuilder {
 public:
  // A `shared` column is read by other layers too.
  ColumnBuilder(const InputSpec& slot, Index expected_samples, bool shared)
      : slot_(slot), expected_samples_(expected_samples), shared_(shared) {
    if (sparse()) entry_starts_.push(0);
  }

  void add(PyObject* cell) {
    add_part(cell, 0);
    if (++sample_ == 1 && slot_.level == 0 && slot_.element == InputSpec::Element::kDense) {
      reals_.reserve(checked_product(expected_samples_, reals_.size()));
    }
    // Enough samples to guess the room for all, and too few for a wrong guess to waste much.
    if (sample_ == expected_samples_ / 8) ids_.reserve(9 * ids_.size());
  }

  Value finish() {
    StructurePtr structure = make_structure(slot_.level, sample_, std::move(starts_));
    if (sparse()) {
      return slot_.sparse_value(std::move(structure), entry_starts_.finish(), ids_.finish(),
                                reals_.finish());
    }
    if (slot_.element == InputSpec::Element::kDense) {
      return slot_.dense_value(std::move(structure), batch_shape_.value_or(Shape{1, {slot_.dim}}),
                               reals_.finish());
    }
    Value value = Value::id_column(std::move(structure));
    value.ids = ids_.finish();
    return value;
  }

 private:
  static constexpr int kUnknown = -1;

  bool sparse() const {
    return slot_.element == InputSpec::Element::kSparseBinary ||
           slot_.element == InputSpec::Element::kSparseFloat;
  }

  [[noreturn]] void refuse(PyObject* found, const char* needed) const {
    slot_.refuse(sample_, text("has ", describe(found), " where ", needed, " is needed"));
  }

  template <class Visit>
  Index items_of(PyObject* collection, const char* needed, bool ordered, const Visit& visit) const {
    if (!is_list_or_tuple(collection)) {
      if (!is_collection(collection) || (ordered && PyAnySet_Check(collection))) {
        refuse(collection, needed);
      }
      if (shared_ && PyIter_Check(collection)) {
        slot_.refuse(sample_, "has an iterator, which can be read only once, in a shared column");
      }
    }
    return for_each(collection, visit);
  }

  // `depth` levels of sequences enclose this part.
  void add_part(PyObject* part, int depth) {
    if (depth == slot_.level) return add_element(part);
    const Index count = depth + 1 == slot_.level
                            ? add_sequence(part)
                            : items_of(part, "a list of sequences", true,
                                       [&](PyObject* item) { add_part(item, 1); });
    starts_[depth].push_back(starts_[depth].back() + count);
  }

  Index add_sequence(PyObject* sequence) {
    if (slot_.element == InputSpec::Element::kIndex) return add_ids(sequence, "a sequence");
    if (slot_.element == InputSpec::Element::kDense) {
      const Numbers rows(sequence);
      if (rows.valid() && rows.rank() == 2) {
        if (rows.extent(0) > 0) accept_shape({1, {rows.extent(1)}});
        rows.read_reals(reals_.extend(rows.size()));
        return rows.extent(0);
      }
    }
    return items_of(sequence, "a sequence", true, [&](PyObject* item) { add_element(item); });
  }

  void add_element(PyObject* element) {
    switch (slot_.element) {
      case InputSpec::Element::kIndex:
        return add_id(element);
      case InputSpec::Element::kDense:
        shape_ = {kUnknown, {kUnknown, kUnknown, kUnknown}};
        add_numbers(element, 0);
        std::fill(shape_.extents.begin() + shape_.rank, shape_.extents.end(), 0);
        return accept_shape(shape_);
      case InputSpec::Element::kSparseBinary:
        add_ids(element, "a list of indices");
        return end_sparse_row();
      case InputSpec::Element::kSparseFloat:
        items_of(element, "a list of pairs", false, [&](PyObject* pair) { add_pair(pair); });
        return end_sparse_row();
    }
  }

  void add_id(PyObject* object) {
    if (Index number = 0; PyLong_CheckExact(object) && read_short_int(object, number))
      return ids_.push(number);
    const std::optional<Index> id = to_id(object);
    if (!id) slot_.refuse_id(sample_, describe(object));
    ids_.push(*id);
  }

  Index add_ids(PyObject* collection, const char* needed) {
    if (const Index count = append_plain(collection, ids_); count >= 0) return count;
    const Numbers array(collection);
    if (!array.valid() || array.rank() != 1) {
      return items_of(collection, needed, !sparse(), [&](PyObject* item) { add_id(item); });
    }
    const Index bad = array.read_ids(ids_.extend(array.size()));
    if (bad >= 0) slot_.refuse_id(sample_, array.describe_item(bad));
    return array.size();
  }

  void add_real(PyObject* object) {
    const std::optional<double> number = to_real(object);
    if (!number) refuse(object, "a number");
    reals_.push(static_cast<Real>(*number));
  }

  void add_pair(PyObject* pair) {
    constexpr const char* kNeeded = "an (index, value) pair";
    int seen = 0;
    items_of(pair, kNeeded, true, [&](PyObject* item) {
      if (++seen > 2) refuse(pair, kNeeded);
      seen == 1 ? add_id(item) : add_real(item);
    });
    if (seen != 2) refuse(pair, kNeeded);
  }

  void end_sparse_row() {
    const Index* const ids = ids_.extend(0) - ids_.size();
    for (Index entry = checked_entries_; entry < ids_.size(); ++entry) {
      if (ids[entry] < 0 || ids[entry] >= slot_.dim) slot_.refuse_column(sample_, ids[entry]);
    }
    checked_entries_ = ids_.size();
    entry_starts_.push(ids_.size());
  }

  // Appends the numbers of a dense element, or of a part of one that starts at `axis`, and notes
  // their extents in shape_.
  void add_numbers(PyObject* part, int axis) {
    if (const Index count = append_plain(part, reals_); count >= 0) {
      require_rank(axis + 1);
      note(shape_.rank, axis + 1);
      return note(shape_.extents[axis], count);
    }
    const Numbers array(part);
    if (array.valid()) {
      require_rank(axis + array.rank());
      note(shape_.rank, axis + array.rank());
      for (int i = 0; i < array.rank(); ++i) note(shape_.extents[axis + i], array.extent(i));
      return array.read_reals(reals_.extend(array.size()));
    }
    if (!is_collection(part)) {
      if (axis == 0 && !to_real(part)) refuse(part, "a vector");
      add_real(part);
      return note(shape_.rank, axis);
    }
    require_rank(axis + 1);
    const Index count =
        items_of(part, "a vector", true, [&](PyObject* item) { add_numbers(item, axis + 1); });
    if (count == 0) note(shape_.rank, axis + 1);
    note(shape_.extents[axis], count);
  }

  void require_rank(int rank) const {
    if (rank <= Shape::kMaxRank) return;
    slot_.refuse(sample_, text("has an array of more than ", Shape::kMaxRank, " dimensions"));
  }

  template <class T>
  void note(T& known, T found) const {
    if (known != kUnknown && known != found) slot_.refuse(sample_, "has lists of unequal lengths");
    known = found;
  }

  void accept_shape(Shape shape) {
    if (!slot_.accepts(shape)) slot_.refuse_shape(sample_, shape);
    if (shape.rank == 0) shape = {1, {1}};
    if (!batch_shape_) batch_shape_ = shape;
    if (shape == *batch_shape_) return;
    slot_.refuse(sample_, text("has the shape ", shape_text(shape.dims()), " after ",
                               shape_text(batch_shape_->dims()),
                               ", but all shapes in a batch must be equal"));
  }

  const InputSpec& slot_;
  Index expected_samples_;
  bool shared_;
  Index sample_ = 0;
  std::array<std::vector<Index>, 2> starts_{{{0}, {0}}};
  Growing<Real> reals_;
  Growing<Index> ids_;
  Growing<Index> entry_starts_;
  Index checked_entries_ = 0;
  Shape shape_;  // of the dense element being read
  std::optional<Shape> batch_shape_;
};

// The first items of a list or tuple, and nothing of any other object.
std::span<PyObject* const> first_items(PyObject* object) {
  constexpr Py_ssize_t kMost = 64;
  if (!is_list_or_tuple(object)) return {};
  return {PySequence_Fast_ITEMS(object),
          static_cast<std::size_t>(std::min(PySequence_Fast_GET_SIZE(object), kMost))};
}

// Samples are chains of pointers to objects that are rarely in cache. This follows the chains of
// the coming samples, each one link further than the next, and so never waits for a link.
void prefetch_samples(PyObject* samples, Index present) {
  constexpr Index kFurthest = 4;
  if (present + kFurthest >= PyList_GET_SIZE(samples)) return;
  const auto sample = [&](Index ahead) { return PyList_GET_ITEM(samples, present + ahead); };
  __builtin_prefetch(sample(kFurthest));
  for (PyObject* cell : first_items(sample(3))) __builtin_prefetch(cell);
  for (PyObject* cell : first_items(sample(2))) {
    const std::span<PyObject* const> items = first_items(cell);
    for (std::size_t i = 0; i < items.size(); i += 64 / sizeof(void*))
      __builtin_prefetch(static_cast<const void*>(&items[i]));
    prefetch_if_array(cell);
  }
  for (PyObject* cell : first_items(sample(1))) {
    for (PyObject* item : first_items(cell)) __builtin_prefetch(item);
  }
}

Reference columns_of(PyObject* sample, Index index) {
  if (PyTuple_CheckExact(sample)) return Reference(Py_NewRef(sample));
  if (!is_collection(sample) || PyAnySet_Check(sample)) {
    throw DataError(text("sample ", index, " is ", describe(sample),
                         ", but a batch is a list of samples, and a sample is a tuple of columns. "
                         "Write (x,) for one column, and use batch(reader, size) to make batches"));
  }
  return Reference(PySequence_Tuple(sample));
}

}  // namespace

std::vector<Value> convert_samples(const std::vector<InputSpec>& slots,
                                   const std::vector<Index>& columns, PyObject* samples) {
  expect(slots.size() == columns.size() && PyList_Check(samples), "each slot has its column");
  std::vector<ColumnBuilder> builders;
  builders.reserve(slots.size());
  for (std::size_t i = 0; i < slots.size(); ++i) {
    builders.emplace_back(slots[i], PyList_GET_SIZE(samples),
                          std::count(columns.begin(), columns.end(), columns[i]) > 1);
  }
  Index index = 0;
  for_each(samples, [&](PyObject* sample) {
    prefetch_samples(samples, index);
    const Reference cells = columns_of(sample, index);
    const Index count = PyTuple_GET_SIZE(cells.get());
    for (std::size_t i = 0; i < slots.size(); ++i) {
      const Index column = columns[i] < 0 ? count + columns[i] : columns[i];
      if (column < 0 || column >= count) {
        slots[i].refuse(index, text("is ", describe(cells.get()), ", which has no column ",
                                    columns[i], " (see the argument feeding)"));
      }
      builders[i].add(PyTuple_GET_ITEM(cells.get(), column));
    }
    ++index;
  });
  std::vector<Value> values;
  values.reserve(slots.size());
  for (ColumnBuilder& builder : builders) values.push_back(builder.finish());
  return values;
}

Value convert_cells(const InputSpec& slot, PyObject* cells) {
  expect(PyList_Check(cells), "cells come as a list");
  ColumnBuilder builder(slot, PyList_GET_SIZE(cells), /*shared=*/false);
  for_each(cells, [&](PyObject* cell) { builder.add(cell); });
  return builder.finish();
}

}  // namespace sampan::python

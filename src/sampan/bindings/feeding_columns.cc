#include "sampan/bindings/feeding.h"
#include "sampan/bindings/numbers.h"

// After Python.h.
#include <algorithm>

#include "sampan/base/error.h"

namespace sampan::python {
namespace {

// The offsets of a column, copied and checked, since their owner may change them at any time.
class Levels {
 public:
  Levels(const InputSpec& slot, const std::vector<PyObject*>& offsets, Index items)
      : starts_(offsets.size()), samples_(items) {
    for (std::size_t level = offsets.size(); level-- > 0;) {
      const Numbers array(offsets[level]);
      std::vector<Index>& starts = starts_[level];
      if (array.valid() && array.rank() == 1) starts.resize(array.size());
      if (starts.empty() || array.read_ids(starts.data()) >= 0 || starts.front() != 0 ||
          starts.back() != samples_ || !std::is_sorted(starts.begin(), starts.end())) {
        throw DataError(text("data layer '", slot.name, "': the offsets ", describe(offsets[level]),
                             " must be integers that start at 0, never fall and end at ",
                             samples_));
      }
      samples_ = array.size() - 1;
    }
  }

  Index sample_of(Index item) const {
    for (auto starts = starts_.rbegin(); starts != starts_.rend(); ++starts) {
      item = std::upper_bound(starts->begin(), starts->end(), item) - starts->begin() - 1;
    }
    return item;
  }

  StructurePtr structure(int level) const {
    std::array<std::vector<Index>, 2> outer;
    std::copy_n(starts_.begin(), level, outer.begin());
    return make_structure(level, samples_, std::move(outer));
  }

  const std::vector<Index>& innermost() const { return starts_.back(); }

 private:
  std::vector<std::vector<Index>> starts_;
  Index samples_;
};

Array<Real> reals_of(const Numbers& array) {
  Array<Real> reals(array.size());
  array.read_reals(reals.data());
  return reals;
}

Value dense_column(const InputSpec& slot, const Levels& levels, const Numbers& rows) {
  Shape shape{rows.rank() - 1};
  if (rows.extent(0) == 0) {
    shape = {1, {slot.dim}};
  } else if (shape.rank > Shape::kMaxRank) {
    slot.refuse(levels.sample_of(0), text("has an array of ", shape.rank, " dimensions"));
  } else {
    for (int axis = 0; axis < shape.rank; ++axis) shape.extents[axis] = rows.extent(axis + 1);
    if (!slot.accepts(shape)) slot.refuse_shape(levels.sample_of(0), shape);
  }
  return slot.dense_value(levels.structure(slot.level), shape, reals_of(rows));
}

Array<Index> ids_of(const InputSpec& slot, const Levels& levels, const Numbers& items) {
  if (items.size() != items.extent(0)) {
    slot.refuse_id(levels.sample_of(0), text("a row of ", items.size() / items.extent(0)));
  }
  Array<Index> ids(items.size());
  const Index bad = items.read_ids(ids.data());
  if (bad >= 0) slot.refuse_id(levels.sample_of(bad), items.describe_item(bad));
  return ids;
}

}  // namespace

Value convert_column(const InputSpec& slot, const std::vector<PyObject*>& offsets, PyObject* items,
                     PyObject* weights) {
  const bool sparse = slot.element == InputSpec::Element::kSparseBinary ||
                      slot.element == InputSpec::Element::kSparseFloat;
  const Numbers array(items);
  expect(array.valid() && array.rank() > 0, "a column is an array of native numbers");
  expect(std::ssize(offsets) == slot.level + (sparse ? 1 : 0), "a column has its layer's levels");
  const Levels levels(slot, offsets, array.extent(0));
  if (slot.element == InputSpec::Element::kDense) return dense_column(slot, levels, array);

  Array<Index> ids = ids_of(slot, levels, array);
  if (!sparse) {
    Value value = Value::id_column(levels.structure(slot.level));
    value.ids = std::move(ids);
    return value;
  }
  for (Index entry = 0; entry < ids.size(); ++entry) {
    if (ids[entry] < 0 || ids[entry] >= slot.dim) {
      slot.refuse_column(levels.sample_of(entry), ids[entry]);
    }
  }
  Array<Real> reals;
  if (slot.element == InputSpec::Element::kSparseFloat) {
    const Numbers numbers(weights);
    expect(numbers.valid() && numbers.size() == ids.size(), "each index has its value");
    reals = reals_of(numbers);
  }
  return slot.sparse_value(levels.structure(slot.level), Array<Index>::copy_of(levels.innermost()),
                           std::move(ids), std::move(reals));
}

}  // namespace sampan::python

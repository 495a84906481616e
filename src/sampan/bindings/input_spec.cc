#include "sampan/bindings/numbers.h"

// After Python.h.
#include <algorithm>

#include "sampan/base/error.h"
#include "sampan/bindings/input_spec.h"

namespace sampan::python {
namespace {

std::string type_text(const InputSpec& slot) {
  constexpr std::array kElements{"dense_vector", "sparse_binary_vector", "sparse_float_vector",
                                 "integer_value"};
  constexpr std::array kLevels{"", "_sequence", "_sub_sequence"};
  return text(kElements[static_cast<int>(slot.element)], kLevels[slot.level], "(", slot.dim, ")");
}

std::string element_text(const InputSpec& slot) {
  switch (slot.element) {
    case InputSpec::Element::kDense:
      return text("a vector of ", slot.dim, slot.dim == 1 ? " number" : " numbers");
    case InputSpec::Element::kSparseBinary:
      return text("a list of indices from 0 to ", slot.dim - 1);
    case InputSpec::Element::kSparseFloat:
      return text("a list of (index, value) pairs with indices from 0 to ", slot.dim - 1);
    case InputSpec::Element::kIndex:
      break;
  }
  return text("an integer from 0 to ", slot.dim - 1);
}

// Whether it is the declared image with its channels last, or its height and width exchanged.
bool has_axes_exchanged(const InputSpec& slot, const Shape& shape) {
  if (slot.height == 0 || shape.rank < 2) return false;
  const auto has_at = [&](int axis, Index first, Index second) {
    return shape.extents[axis] == first && shape.extents[axis + 1] == second;
  };
  const int last_two = shape.rank - 2;
  if (has_at(last_two, slot.height, slot.width)) return false;
  // An axis of one may stand anywhere.
  if (std::min(slot.height, slot.width) > 1 && has_at(last_two, slot.width, slot.height))
    return true;
  const bool begins_with_extent =
      has_at(0, slot.height, slot.width) || has_at(0, slot.width, slot.height);
  return shape.rank == 3 && begins_with_extent && shape.extents[2] > 1 &&
         slot.height * slot.width > 1;
}

// Whether every row has as many indices as there are columns, and only zeros and ones.
bool looks_like_flags(const Value& rows) {
  if (rows.width <= 2 || rows.rows == 0) return false;
  for (Index r = 0; r < rows.rows; ++r) {
    if (rows.entries_of(r).size() != rows.width) return false;
  }
  return std::all_of(rows.ids.begin(), rows.ids.end(), [](Index id) { return id <= 1; });
}

}  // namespace

Index Shape::size() const {
  Index size = 1;
  for (int axis = 0; axis < rank; ++axis) size *= extents[axis];
  return size;
}

void InputSpec::refuse(Index sample, const std::string& problem) const {
  constexpr std::array kLevels{"", "a list in which each item is ",
                               "a list of lists in which each item is "};
  throw DataError(text("data layer '", name, "': sample ", sample, " ", problem, "; ",
                       type_text(*this), " accepts ", kLevels[level], element_text(*this)));
}

bool InputSpec::accepts(const Shape& shape) const {
  // Images of any size are let through, unless the layer has fixed one.
  if (shape.rank >= 2 && height == 0) return shape.size() > 0;
  return shape.size() == dim && !has_axes_exchanged(*this, shape);
}

void InputSpec::refuse_shape(Index sample, const Shape& shape) const {
  if (shape.rank == 0) refuse(sample, "has a bare number where a vector is needed");
  if (shape.rank == 1) refuse(sample, text("has a vector of length ", shape.size()));
  const std::string found = text("has an array of shape ", shape_text(shape.dims()));
  if (!has_axes_exchanged(*this, shape)) refuse(sample, found);
  throw DataError(text("data layer '", name, "': sample ", sample, " ", found,
                       ", but the layer holds images as (channels, ", height, ", ", width,
                       "); transpose it, as image.to_chw does"));
}

void InputSpec::refuse_column(Index sample, Index column) const {
  refuse(sample, text("has the index ", column));
}

void InputSpec::refuse_id(Index sample, const std::string& value) const {
  refuse(sample, text("has ", value, " where an integer is needed"));
}

Value InputSpec::dense_value(StructurePtr structure, const Shape& shape, Array<Real> reals) const {
  Value value = Value::dense(std::move(structure), shape.size());
  value.reals = std::move(reals);
  if (shape.rank >= 2 && height == 0) {
    const Index rows = shape.extents[shape.rank - 2];
    const Index columns = shape.extents[shape.rank - 1];
    value.dims = {value.width / (rows * columns), 1, rows, columns};
  }
  return value;
}

Value InputSpec::sparse_value(StructurePtr structure, Array<Index> entry_starts,
                              Array<Index> columns, Array<Real> reals) const {
  Value value = Value::dense(std::move(structure), dim);
  value.kind = Kind::kSparse;
  value.entry_starts = std::move(entry_starts);
  value.ids = std::move(columns);
  value.reals = element == Element::kSparseBinary ? Array<Real>::filled(value.ids.size(), 1)
                                                  : std::move(reals);
  if (element == Element::kSparseBinary && looks_like_flags(value)) {
    refuse(value.batch_sample(0),
           "has a 0/1 flag for each column, like all the others. Give "
           "np.flatnonzero(flags), a scipy.sparse.csr_array of the batch, or for counts a "
           "sparse_float_vector");
  }
  return value;
}

StructurePtr make_structure(int level, Index samples, std::array<std::vector<Index>, 2> starts) {
  if (level == 0) return Structure::flat(samples);
  if (level == 1) return Structure::sequences(std::move(starts[0]));
  return Structure::nested(std::move(starts[0]), std::move(starts[1]));
}

}  // namespace sampan::python

#include "sampan/bindings/numbers.h"

// After Python.h.
#include "sampan/base/error.h"
#include "sampan/bindings/slot.h"

namespace sampan::python {
namespace {

std::string type_text(const Slot& slot) {
  constexpr std::array kElements{"dense_vector", "sparse_binary_vector", "sparse_float_vector",
                                 "integer_value"};
  constexpr std::array kLevels{"", "_sequence", "_sub_sequence"};
  return text(kElements[static_cast<int>(slot.element)], kLevels[slot.level], "(", slot.dim, ")");
}

std::string element_text(const Slot& slot) {
  switch (slot.element) {
    case Slot::Element::kDense:
      return text("a vector of ", slot.dim, slot.dim == 1 ? " number" : " numbers");
    case Slot::Element::kSparseBinary:
      return text("a list of indices from 0 to ", slot.dim - 1);
    case Slot::Element::kSparseFloat:
      return text("a list of (index, value) pairs with indices from 0 to ", slot.dim - 1);
    case Slot::Element::kIndex:
      break;
  }
  return text("an integer from 0 to ", slot.dim - 1);
}

}  // namespace

Index Shape::size() const {
  Index size = 1;
  for (int axis = 0; axis < rank; ++axis) size *= extents[axis];
  return size;
}

void Slot::refuse(Index sample, const std::string& problem) const {
  constexpr std::array kLevels{"", "a list in which each item is ",
                               "a list of lists in which each item is "};
  throw DataError(text("data layer '", name, "': sample ", sample, " ", problem, "; ",
                       type_text(*this), " accepts ", kLevels[level], element_text(*this)));
}

bool Slot::accepts(const Shape& shape) const {
  // Images of any size are let through, unless the layer has fixed one.
  return shape.rank < 2 || fixed_image ? shape.size() == dim : shape.size() > 0;
}

void Slot::refuse_shape(Index sample, const Shape& shape) const {
  if (shape.rank == 0) refuse(sample, "has a bare number where a vector is needed");
  if (shape.rank == 1) refuse(sample, text("has a vector of length ", shape.size()));
  refuse(sample, text("has an array of shape ", shape_text(shape.extents.data(), shape.rank)));
}

void Slot::refuse_column(Index sample, Index column) const {
  refuse(sample, text("has the index ", column));
}

void Slot::refuse_id(Index sample, const std::string& value) const {
  refuse(sample, text("has ", value, " where an integer is needed"));
}

Value Slot::dense_value(StructurePtr structure, const Shape& shape, Array<Real> reals) const {
  Value value = Value::dense(std::move(structure), shape.size());
  value.reals = std::move(reals);
  if (shape.rank >= 2 && !fixed_image) {
    value.image = {1, shape.extents[shape.rank - 2], shape.extents[shape.rank - 1]};
  }
  return value;
}

Value Slot::sparse_value(StructurePtr structure, Array<Index> entry_starts, Array<Index> columns,
                         Array<Real> reals) const {
  Value value = Value::dense(std::move(structure), dim);
  value.kind = Kind::kSparse;
  value.entry_starts = std::move(entry_starts);
  value.ids = std::move(columns);
  value.reals = element == Element::kSparseBinary ? Array<Real>::filled(value.ids.size(), 1)
                                                  : std::move(reals);
  return value;
}

StructurePtr make_structure(int level, Index samples, std::array<std::vector<Index>, 2> starts) {
  if (level == 0) return Structure::flat(samples);
  if (level == 1) return Structure::sequences(std::move(starts[0]));
  return Structure::nested(std::move(starts[0]), std::move(starts[1]));
}

}  // namespace sampan::python

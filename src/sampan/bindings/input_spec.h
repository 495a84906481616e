#pragma once

#include <array>
#include <string>

#include "sampan/graph/dims.h"
#include "sampan/graph/value.h"

namespace sampan::python {

// The extents of one dense element; a bare number has rank 0.
struct Shape {
  static constexpr int kMaxRank = 3;

  int rank = 0;
  std::array<Index, kMaxRank> extents{};

  bool operator==(const Shape&) const = default;
  Index size() const;
  Dims dims() const { return {extents.begin(), extents.begin() + rank}; }
};

// A data layer, as the feeding of a batch sees it.
struct InputSpec {
  // The numbers are those of InputType.type.
  enum class Element : char { kDense, kSparseBinary, kSparseFloat, kIndex };

  std::string name;
  Element element = Element::kDense;
  int level = 0;
  Index dim = 0;
  // Zeros, unless the layer declares them.
  Index height = 0;
  Index width = 0;

  // Throws a DataError: this sample `problem`, such as "holds 'a' where an id is needed".
  [[noreturn]] void refuse(Index sample, const std::string& problem) const;

  bool accepts(const Shape& shape) const;
  [[noreturn]] void refuse_shape(Index sample, const Shape& shape) const;
  [[noreturn]] void refuse_column(Index sample, Index column) const;
  [[noreturn]] void refuse_id(Index sample, const std::string& value) const;

  // The value of a whole batch. Sparse binary rows get their reals here.
  Value dense_value(StructurePtr structure, const Shape& shape, Array<Real> reals) const;
  Value sparse_value(StructurePtr structure, Array<Index> entry_starts, Array<Index> columns,
                     Array<Real> reals) const;
};

// From the starts of `level` levels, outermost first.
StructurePtr make_structure(int level, Index samples, std::array<std::vector<Index>, 2> starts);

}  // namespace sampan::python

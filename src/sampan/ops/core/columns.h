#pragma once

#include <vector>

#include "sampan/graph/graph.h"

// Taking, joining and summing columns.

namespace sampan::ops {

Var columns(Var x, Index offset, Index width);
Var concat(const std::vector<Var>& parts);
// y[j] = x[index[j]]
Var gather_columns(Var x, std::vector<Index> index);
// y[index[j]] += x[j], in a row of `width` zeros.
Var scatter_columns(Var x, std::vector<Index> index, Index width);

// Width 1.
Var row_sums(Var x);
// One row, shaped like a parameter. It serves gradients, and has none itself. With a `width`, x
// is read as rows of that width, such as the pixels of channels-last images.
Var column_sums(Var x, Index width = kVaries);

struct RowSums {};

}  // namespace sampan::ops

#pragma once

#include <vector>

#include "sampan/graph/graph.h"

// Taking and joining columns.

namespace sampan::ops {

Var columns(Var x, Index offset, Index width);
Var concat(const std::vector<Var>& parts);
// y[j] = x[index[j]]
Var gather_columns(Var x, std::vector<Index> index);

}  // namespace sampan::ops

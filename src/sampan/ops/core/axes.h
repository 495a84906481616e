#pragma once

// Ops that move the numbers of a row between its axes. Here axes count within the row, from 0.
// A value without rows, such as a parameter, is treated as a single row.

#include <string>
#include <vector>

#include "sampan/graph/graph.h"

namespace sampan::ops {

// As users see it, with the rows as axis 0: "(-1, 3, 4)".
std::string numpy_shape(Var x);
// The axis of a row that users mean by `axis`, which counts the rows and may be negative.
Index row_axis(Var x, Index axis);

// Refuses to pair the rows of sequences with one row for each sample.
void require_same_level(const std::vector<Var>& operands);

// x itself if it has rows, and otherwise all its numbers as one row.
Var as_row(Var x);
// A value without rows, as a matrix of that width.
Var as_matrix(Var x, Index width);

// Axis i of the result is axis order[i] of x.
Var permute(Var x, const std::vector<Index>& order);
// Repeats axes of extent 1, and adds missing ones in front.
Var broadcast_to(Var x, const Dims& dims);
// The dims that NumPy's rules give the operands together, apart from their last `kept` axes. Rows
// are never paired with another axis, and one number for each row fits any dims.
Dims common_dims(const std::vector<Var>& operands, Index kept = 0);

}  // namespace sampan::ops

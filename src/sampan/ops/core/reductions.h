#pragma once

#include "sampan/graph/graph.h"

namespace sampan::ops {

// The sum over the last axis of each row, which the result lacks.
Var sum_last_axis(Var x);
// Width 1.
Var row_sums(Var x);
// The Euclidean length of each of the `count` equal parts of a row, with no gradient where it is 0.
Var batched_norms(Var x, Index count);
// One row, shaped like a parameter. It serves gradients, and has none itself. With a `width`, x
// is read as rows of that width, such as the pixels of channels-last images.
Var column_sums(Var x, Index width = kVaries);

struct RowSums {};

}  // namespace sampan::ops

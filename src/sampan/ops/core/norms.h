#pragma once

#include "sampan/graph/graph.h"

namespace sampan::ops {

// The Euclidean length of each of the `count` equal parts of a row, with no gradient where it is 0.
Var batched_norms(Var x, Index count);

}  // namespace sampan::ops

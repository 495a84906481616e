#pragma once

#include "sampan/graph/graph.h"

namespace sampan::ops {

// NumPy's a @ b on the last two axes, where the rows are one more batch axis.
Var batched_matmul(Var a, Var b);

}  // namespace sampan::ops

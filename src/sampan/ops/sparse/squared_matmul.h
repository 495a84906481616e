#pragma once

#include "sampan/graph/graph.h"

namespace sampan::ops {

// The product of the element-wise squares of x and of the weights. For sparse x it reads only the
// rows that x names, and the weights' gradient is a row set.
Var squared_matmul(Var x, Var weights);

}  // namespace sampan::ops

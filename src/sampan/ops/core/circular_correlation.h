#pragma once

#include "sampan/graph/graph.h"

namespace sampan::ops {

// y[i] = the sum of a[(i + j - centre) mod a.width] * b[j], where the centre is b's middle column.
Var circular_correlation(Var a, Var b);

}  // namespace sampan::ops

#pragma once

#include "sampan/graph/graph.h"

namespace sampan::ops {

// The sum over the last axis of each row, which the result lacks.
Var sum_last_axis(Var x);

}  // namespace sampan::ops

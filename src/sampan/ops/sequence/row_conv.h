#pragma once

#include "sampan/graph/graph.h"

namespace sampan::ops {

// y[t] = the sum of weights[k] * x[t + k], column by column, up to the end of the sample.
Var row_conv(Var x, Var weights);

}  // namespace sampan::ops

#pragma once

#include "sampan/graph/graph.h"

namespace sampan::ops {

// y[t] = the sum of weights[k] * x[t + k], column by column, up to the end of the sample.
Var look_ahead(Var x, Var weights);

}  // namespace sampan::ops

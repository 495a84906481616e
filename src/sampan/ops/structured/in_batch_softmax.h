#pragma once

#include "sampan/graph/graph.h"

namespace sampan::ops {

// For each row r: -ln softmax(items * queries[r] + bias)[r], over all rows of the batch. The bias
// is optional, and has a number for each row.
Var in_batch_softmax_cost(Var queries, Var items, Var bias);

}  // namespace sampan::ops

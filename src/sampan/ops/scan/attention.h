#pragma once

#include "sampan/graph/graph.h"

// Inside a step, these read the sequences of the enclosing domain in place. `like` is the layout
// that broadcasting those would give; scores and weights have it, with width 1.

namespace sampan::ops {

// v . tanh(key + query), for each of the sample's keys.
Var additive_scores(Var keys, Var query, Var v, Var like);
// key . query
Var dot_scores(Var keys, Var query, Var like);
// One row for each slot: the sum of the sample's rows of `source`, each times its weight.
Var weighted_sum(Var source, Var weights);

}  // namespace sampan::ops

#pragma once

#include "sampan/backend/rows.h"
#include "sampan/graph/graph.h"

namespace sampan::ops {

// x - max is raised to `floor`, which is kNoSoftmaxFloor for the exact softmax.
Var softmax(Var x, Real floor);
// Over the rows of each innermost sequence; x has width 1.
Var sequence_softmax(Var x, Real floor);
// -ln p[label]
Var cross_entropy(Var probabilities, Var labels);

// -ln softmax(logits)[label], with no upper limit.
Var softmax_cross_entropy(Var logits, Var labels, Real floor);

// The floor of an op that softmax or softmax_cross_entropy made.
Real softmax_floor(const Op& op);

struct Softmax {};
// Its second output is the softmax, and passes no gradient.
struct SoftmaxCrossEntropy {};

}  // namespace sampan::ops

#pragma once

#include <string_view>

#include "sampan/graph/graph.h"

namespace sampan::ops {

Var softmax(Var x);
// Over the rows of each innermost sequence; x has width 1.
Var sequence_softmax(Var x);
// -ln p[label]
Var cross_entropy(Var probabilities, Var labels);

// -ln softmax(logits)[label], with no upper limit.
Var softmax_cross_entropy(Var logits, Var labels);

constexpr std::string_view kSoftmax = "softmax";
// Its second output is the softmax, and passes no gradient.
constexpr std::string_view kSoftmaxCrossEntropy = "softmax_cross_entropy";

}  // namespace sampan::ops

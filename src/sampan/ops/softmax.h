#pragma once

#include <memory>
#include <string_view>

#include "sampan/graph/graph.h"

namespace sampan::ops {

Var softmax(Var x);
// Over the rows of each innermost sequence; x has width 1.
Var sequence_softmax(Var x);
// -ln p[label]
Var cross_entropy(Var probabilities, Var labels);

// Inputs: y, dy.
constexpr std::string_view kSoftmaxGradient = "softmax_gradient";
// Inputs: y, labels, the gradient of the cost.
constexpr std::string_view kCrossEntropyGradient = "cross_entropy_gradient";
// Both of those at once, with the inputs of the second.
std::shared_ptr<const Op> softmax_cross_entropy_gradient();

}  // namespace sampan::ops

#pragma once

#include <functional>

#include "sampan/graph/graph.h"

// Where values and gradients enter and leave a graph.

namespace sampan::ops {

// A value that is set from outside.
Var given(Graph& graph, const Type& type);
// A given value whose gradient is delivered to `port`.
Var learned(Graph& graph, const Type& type, int port);
// Hands x to the caller of the run.
void deliver(Var x, int port);
struct Deliver {};

// These are x itself, and differ only in their gradients.
Var stop_gradient(Var x);
// The backward pass starts here, and differentiates the sum of x.
Var objective(Var x);
Var scale_gradient(Var x, Real factor);
Var clip_gradient(Var x, Real threshold);
// `watch` is shown x's gradient while the backward graph is built.
Var watch_gradient(Var x, std::function<void(Var)> watch);

}  // namespace sampan::ops

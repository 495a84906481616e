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

// These four are x itself, and differ only in their gradients.
Var stop_gradient(Var x);
// x gets the gradient `coefficient`, whatever arrives from above.
Var cost(Var x, Real coefficient);
Var clip_gradient(Var x, Real threshold);
// `watch` is shown x's gradient while the backward graph is built.
Var watch_gradient(Var x, std::function<void(Var)> watch);

}  // namespace sampan::ops

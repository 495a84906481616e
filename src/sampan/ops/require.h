#pragma once

#include <string>

#include "sampan/graph/graph.h"

// Each of these is x itself, once it has passed a check.

namespace sampan::ops {

// A number outside [low, high] is a DataError: "<what> is <number>, but must be <must>". NaN
// passes, for the check of the cost to report.
Var require_within(Var x, Real low, Real high, std::string what, std::string must);
// For rows whose width is otherwise known only when the data comes.
Var require_width(Var x, Index width);

}  // namespace sampan::ops

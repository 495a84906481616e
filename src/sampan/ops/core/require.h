#pragma once

#include <string>
#include <utility>

#include "sampan/graph/graph.h"

// Each of these gives its arguments back, once they have passed a check.

namespace sampan::ops {

// A number outside [low, high] is a DataError: "<what> is <number>, but must be <must>". NaN
// passes, for the check of the cost to report.
Var require_within(Var x, Real low, Real high, const std::string& what, const std::string& must);
// A NaN is a NumericError. For scores that are only compared.
Var require_no_nan(Var x);
// For rows whose width is otherwise known only when the data comes.
Var require_width(Var x, Index width);
// For operands that pair up column by column. An element-wise op checks their widths itself, unless
// one is a single number, which it would broadcast over the other.
std::pair<Var, Var> equally_wide(Var a, Var b);

}  // namespace sampan::ops

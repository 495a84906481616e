#pragma once

#include <vector>

#include "sampan/base/function_ref.h"
#include "sampan/graph/graph.h"

namespace sampan::ops {

// An element-wise function of operands that are first broadcast by NumPy's rules.
Var broadcasting(std::vector<Var> operands, FunctionRef<Var(const std::vector<Var>&)> function);
Var broadcasting(Var a, Var b, Var (*function)(Var, Var));

}  // namespace sampan::ops

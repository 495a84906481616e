#pragma once

#include <string>
#include <vector>

#include "sampan/graph/graph.h"

namespace sampan::ops {

// Logs `format`, with the next input in place of each %s. In a group it does so at every step.
void print(const std::vector<Var>& inputs, std::string format);

// Lines for a log, each after a line break: a value's rows, and where its sequences start.
std::string rows_text(const Value& value);
std::string structure_text(const Value& value);

}  // namespace sampan::ops

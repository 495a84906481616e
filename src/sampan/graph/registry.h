#pragma once

// The ops that a description may name. Each is defined in the file of its kernels and its gradient.

#include <functional>
#include <map>
#include <string_view>
#include <vector>

#include "sampan/graph/attributes.h"
#include "sampan/graph/graph.h"

namespace sampan {

// One use of an op. Each input is dense, unless the definition says otherwise.
struct OpArguments {
  Graph& graph;
  std::vector<Var> inputs;
  const Attributes& attrs;
  std::string_view layer;  // decides random draws
  bool training = false;
};

struct OpDefinition {
  static constexpr int kAnyNumber = -1;  // but at least one

  int inputs = 1;
  std::vector<AttributeSpec> attributes;
  // Checks the inputs' types, and adds nodes whose result has its type and its dims.
  std::function<Var(const OpArguments&)> build;
  // Masks of the inputs that hold ids, of those that may stay sparse, and of those that may hold
  // either ids or numbers.
  unsigned id_inputs = 0;
  unsigned sparse_inputs = 0;
  unsigned any_inputs = 0;
};

using OpDefinitions = std::map<std::string_view, OpDefinition>;

}  // namespace sampan

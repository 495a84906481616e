#pragma once

#include <string_view>

#include "sampan/ops/core/elementwise.h"

// Small questions that passes ask of a graph. Nodes move when one is added, so copy what is found.

namespace sampan {

// The value's producer if its op is of that type, or else null.
template <class Kind>
const Node* made_by(const Graph& graph, int value) {
  const Node& node = graph.node(graph.producer(value));
  return node.op->as<Kind>() != nullptr ? &node : nullptr;
}

// The value's producer if it is an element-wise op of just this instruction, or else null.
inline const Node* made_by(const Graph& graph, int value, Opcode opcode) {
  const Node& node = graph.node(graph.producer(value));
  const auto* elementwise = node.op->as<ops::ElementwiseOp>();
  return elementwise != nullptr && elementwise->is(opcode) ? &node : nullptr;
}

inline bool has_one_reader(const Graph& graph, int value) {
  return graph.readers(value).size() == 1;
}

// Whatever read the node's outputs reads `values` instead, and the node goes.
inline void supersede(Graph& graph, int node, const std::vector<Var>& values) {
  for (std::size_t i = 0; i < values.size(); ++i) {
    graph.replace(graph.node(node).outputs[i], values[i].id);
  }
  graph.remove_unused(node);
}

}  // namespace sampan

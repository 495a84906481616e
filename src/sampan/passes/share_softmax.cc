// A cost that works from logits finds their softmax too, so a layer's own softmax can go.

#include <algorithm>

#include "sampan/ops/core/softmax.h"
#include "sampan/passes/match.h"
#include "sampan/passes/passes.h"

namespace sampan {
namespace {

bool depends_on(const Graph& graph, int value, int node) {
  std::vector<bool> seen(graph.node_count());
  std::vector<int> pending{graph.producer(value)};
  while (!pending.empty() && !seen[node]) {
    const int next = pending.back();
    pending.pop_back();
    if (seen[next]) continue;
    seen[next] = true;
    for (const int input : graph.node(next).inputs) {
      if (input != kNone) pending.push_back(graph.producer(input));
    }
  }
  return seen[node];
}

}  // namespace

void share_softmax(Graph& graph) {
  for (int id = 0; id < graph.node_count(); ++id) {
    const Node cost = graph.node(id);
    if (op_as<ops::SoftmaxCrossEntropy>(cost) == nullptr) continue;
    const std::vector<int>& readers = graph.readers(cost.inputs[0]);
    const auto softmax = std::find_if(readers.begin(), readers.end(), [&](int reader) {
      const Op& op = *graph.node(reader).op;
      return op.as<ops::Softmax>() != nullptr &&
             ops::softmax_floor(op) == ops::softmax_floor(*cost.op);
    });
    // A label may have been drawn from the softmax.
    if (softmax == readers.end() || depends_on(graph, cost.inputs[1], *softmax)) continue;
    supersede(graph, *softmax, {graph.var(cost.outputs[1])});
  }
}

}  // namespace sampan

#include "sampan/ops/image/batch_norm.h"
#include "sampan/passes/match.h"
#include "sampan/passes/passes.h"

namespace sampan {

void fuse_batch_norm(Graph& graph) {
  for (int id = 0; id < graph.node_count(); ++id) {
    const Node node = graph.node(id);
    const auto* elementwise = op_as<ops::ElementwiseOp>(node);
    if (elementwise == nullptr || !elementwise->is(Opcode::kActivate) ||
        !has_one_reader(graph, node.inputs[0])) {
      continue;
    }
    const int producer = graph.producer(node.inputs[0]);
    const Node before = graph.node(producer);
    auto fused = ops::normalize_and_activate(*before.op, elementwise->program().code[0].activation);
    if (!fused) continue;
    graph.rewrite(producer, std::move(fused), before.inputs, before.outputs);
    supersede(graph, id, {graph.var(node.inputs[0])});
  }
}

}  // namespace sampan

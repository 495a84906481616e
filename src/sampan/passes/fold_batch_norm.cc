#include "sampan/ops/image/batch_norm.h"
#include "sampan/ops/image/convolution.h"
#include "sampan/ops/image/folded_filters.h"
#include "sampan/passes/match.h"
#include "sampan/passes/passes.h"

namespace sampan {
namespace {

// The node of a convolution by parameters whose result only one node reads, or kNone.
int private_convolution(const Graph& graph, int value) {
  const int id = graph.producer(value);
  const Node& node = graph.node(id);
  const bool usable = ops::plain_filter_count(*node.op) > 0 && has_one_reader(graph, value) &&
                      graph.type(node.inputs[1]).domain == kGlobal;
  return usable ? id : kNone;
}

void fold_normalization(Graph& graph, int id, const Node& node, Real epsilon) {
  const int convolution = private_convolution(graph, node.inputs[0]);
  if (convolution == kNone) return;
  const Node before = graph.node(convolution);
  const auto in = [&](int input) { return graph.var(node.inputs[input]); };
  if (ops::plain_filter_count(*before.op) != in(3).width()) return;
  graph.set_place(node.layer, false);
  const ops::FoldedFilters folded =
      ops::fold_filters(graph.var(before.inputs[1]), graph.var(before.inputs[2]), {in(1), in(2)},
                        in(3), in(4), epsilon);
  graph.rewrite(convolution, before.op, {before.inputs[0], folded.filters.id, folded.bias.id},
                before.outputs);
  supersede(graph, id, {in(0)});
}

void fold_relu(Graph& graph, int id, const Node& node) {
  const int convolution = private_convolution(graph, node.inputs[0]);
  if (convolution == kNone) return;
  const Node before = graph.node(convolution);
  graph.rewrite(convolution, ops::convolution_with_relu(*before.op), before.inputs, before.outputs);
  supersede(graph, id, {graph.var(node.inputs[0])});
}

}  // namespace

void fold_batch_norm(Graph& graph) {
  for (const int id : graph.sorted()) {
    const Node node = graph.node(id);
    const auto* elementwise = op_as<ops::ElementwiseOp>(node);
    if (elementwise != nullptr && elementwise->is(Opcode::kActivate) &&
        elementwise->program().code[0].activation == Activation::kRelu) {
      fold_relu(graph, id, node);
    } else if (const std::optional<Real> epsilon = ops::epsilon_of_fixed_normalization(*node.op)) {
      fold_normalization(graph, id, node, *epsilon);
    }
  }
}

}  // namespace sampan

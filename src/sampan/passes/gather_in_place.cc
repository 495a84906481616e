#include <optional>

#include "sampan/ops/core/matmul.h"
#include "sampan/ops/core/reductions.h"
#include "sampan/ops/scan/attention.h"
#include "sampan/ops/scan/end_steps.h"
#include "sampan/ops/scan/steps.h"
#include "sampan/ops/sequence/selection.h"
#include "sampan/ops/sequence/sequence.h"
#include "sampan/ops/sparse/table.h"
#include "sampan/passes/match.h"
#include "sampan/passes/passes.h"

namespace sampan {
namespace {

// The operands of a sum or product, of which one is a static sequence.
struct Pair {
  Var source;  // in the enclosing domain
  Var other;
};

std::optional<Pair> with_static_sequence(Graph& graph, int value, Opcode opcode) {
  const Node* elementwise = made_by(graph, value, opcode);
  if (elementwise == nullptr || !has_one_reader(graph, value)) return std::nullopt;
  for (const int side : {0, 1}) {
    const Node* broadcast = made_by<ops::BroadcastToSteps>(graph, elementwise->inputs[side]);
    const Var other = graph.var(elementwise->inputs[1 - side]);
    if (broadcast != nullptr && graph.type(elementwise->inputs[side]).level == 1 &&
        other.level() == 1) {
      return Pair{graph.var(broadcast->inputs[0]), other};
    }
  }
  return std::nullopt;
}

struct Query {
  Var keys;
  Var query;
  Var expanded;  // the layout that it was expanded over, whose lengths must be those of the keys
};

// The same, where the other is a query that was expanded over a sequence.
std::optional<Query> with_query(Graph& graph, int value, Opcode opcode) {
  const std::optional<Pair> pair = with_static_sequence(graph, value, opcode);
  const Node* expand = pair ? made_by<ops::ExpandSamples>(graph, pair->other.id) : nullptr;
  if (!pair || expand == nullptr) return std::nullopt;
  const Var query = graph.var(expand->inputs[0]);
  if (query.level() != 0 || query.width() != pair->source.width()) return std::nullopt;
  return Query{pair->source, query, pair->other.layout()};
}

Var additive_scores(Graph& graph, const Node& node) {
  const auto* matmul = node.op->as<ops::MatmulOp>();
  if (matmul == nullptr || matmul->transposed() || graph.type(node.outputs[0]).width != 1) {
    return {};
  }
  const int x = node.inputs[ops::MatmulOp::kX];
  const Node* activate = made_by(graph, x, Opcode::kActivate);
  if (activate == nullptr || !has_one_reader(graph, x) ||
      static_cast<const ops::ElementwiseOp&>(*activate->op).program().code[0].activation !=
          Activation::kTanh) {
    return {};
  }
  const std::optional<Query> found = with_query(graph, activate->inputs[0], Opcode::kAdd);
  if (!found) return {};
  const Var v = graph.var(node.inputs[ops::MatmulOp::kWeights]);
  const Var scores = ops::additive_scores(found->keys, found->query, v, found->expanded);
  const Var bias = graph.var(node.inputs[ops::MatmulOp::kBias]);
  return bias ? scores + bias : scores;
}

Var dot_scores(Graph& graph, const Node& node) {
  const std::optional<Query> found = with_query(graph, node.inputs[0], Opcode::kMultiply);
  return found ? ops::dot_scores(found->keys, found->query, found->expanded) : Var();
}

Var weighted_sum(Graph& graph, const Node& node) {
  const std::optional<Pair> pair = with_static_sequence(graph, node.inputs[0], Opcode::kMultiply);
  return pair && pair->other.width() == 1 ? ops::weighted_sum(pair->source, pair->other) : Var();
}

Var embedding_sum(Graph& graph, const Node& node) {
  const Node* lookup = made_by<ops::Lookup>(graph, node.inputs[0]);
  if (lookup == nullptr || !has_one_reader(graph, node.inputs[0])) return {};
  const Var ids = graph.var(lookup->inputs[0]);
  const Var table = graph.var(lookup->inputs[1]);
  if (ids.width() != 1) return {};
  graph.set_place(lookup->layer, false);
  return ops::sparse_matmul(ops::bag(ids, table), table);
}

// Of a scan's result that nothing else reads, only one row of each sample need leave the scan.
Var end_of_scan(Graph& graph, const Node& node, bool last) {
  const Node* from = made_by<ops::FromSteps>(graph, node.inputs[0]);
  if (from == nullptr || !has_one_reader(graph, node.inputs[0])) return {};
  const Var time_major = graph.var(from->inputs[0]);
  const Type result = graph.type(node.outputs[0]);
  if (time_major.level() != 0 || time_major.kind() != Kind::kDense || result.domain != kBatch)
    return {};
  const bool reverse = static_cast<const ops::StepsOp&>(*from->op).reverse();
  return ops::end_step(time_major, last != reverse, result);
}

Var replacement(Graph& graph, const Node& node) {
  if (node.op->as<ops::FirstRows>() != nullptr) return end_of_scan(graph, node, /*last=*/false);
  if (node.op->as<ops::LastRows>() != nullptr) return end_of_scan(graph, node, /*last=*/true);
  if (node.op->as<ops::RowSums>() != nullptr) return dot_scores(graph, node);
  if (node.op->as<ops::SumSamples>() == nullptr) return additive_scores(graph, node);
  const Var sum = weighted_sum(graph, node);
  return sum ? sum : embedding_sum(graph, node);
}

}  // namespace

void gather_in_place(Graph& graph) {
  for (int id = 0; id < graph.node_count(); ++id) {
    const Node node = graph.node(id);
    if (!node.op) continue;
    graph.set_place(node.layer, false);
    if (const Var value = replacement(graph, node)) supersede(graph, id, {value});
  }
}

}  // namespace sampan

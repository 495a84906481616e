#include <map>
#include <optional>

#include "sampan/ops/core/matmul.h"
#include "sampan/ops/scan/steps.h"
#include "sampan/ops/sparse/distinct.h"
#include "sampan/ops/sparse/table.h"
#include "sampan/passes/match.h"
#include "sampan/passes/passes.h"

namespace sampan {
namespace {

// A narrower embedding is multiplied about as fast as the result is copied.
constexpr Index kNarrowestEmbedding = 64;

// The embedding of the batch's sequences of ids, perhaps carried into a scan.
struct Embedding {
  int ids;
  int table;
  int layer;
  std::optional<bool> reverse;
};

std::optional<Embedding> find_embedding(const Graph& graph, int value) {
  std::optional<bool> reverse;
  const auto leave_steps = [&](int time_major) {
    const Node* steps = reverse ? nullptr : made_by<ops::ToSteps>(graph, time_major);
    if (steps == nullptr) return time_major;
    reverse = static_cast<const ops::StepsOp&>(*steps->op).reverse();
    return steps->inputs[0];
  };
  const Node* lookup = made_by<ops::Lookup>(graph, leave_steps(value));
  if (lookup == nullptr) return std::nullopt;
  const int ids = leave_steps(lookup->inputs[0]);
  const Type type = graph.type(ids);
  if (type.domain != kBatch || type.level == 0 || type.width != 1) return std::nullopt;
  return Embedding{ids, lookup->inputs[1], lookup->layer, reverse};
}

}  // namespace

void project_once(Graph& graph) {
  struct Rows {
    Var vectors;
    Var places;
  };
  std::map<std::pair<int, int>, Rows> known;
  for (int id = 0, count = graph.node_count(); id < count; ++id) {
    const Node node = graph.node(id);
    if (op_as<ops::MatmulOp>(node) == nullptr) continue;
    const Var x = graph.var(node.inputs[ops::MatmulOp::kX]);
    const Var weights = graph.var(node.inputs[ops::MatmulOp::kWeights]);
    const Var bias = graph.var(node.inputs[ops::MatmulOp::kBias]);
    const std::optional<Embedding> found = find_embedding(graph, x.id);
    if (!found || x.width() < kNarrowestEmbedding || weights.domain() != kGlobal) continue;

    Rows& rows = known[{found->ids, found->table}];
    if (!rows.vectors) {
      graph.set_place(found->layer, false);
      const Var table = graph.var(found->table);
      const ops::Distinct distinct = ops::distinct_ids(graph.var(found->ids), table);
      rows = {ops::lookup(distinct.ids, table), distinct.places};
    }
    graph.set_place(node.layer, false);
    const Var projected =
        graph.add_shared(node.op, {rows.vectors, weights, bias, {}},
                         {rows_like(rows.vectors, graph.type(node.outputs[0]).width)})[0];
    const Var places =
        found->reverse ? ops::to_steps(rows.places, x.domain(), *found->reverse) : rows.places;
    supersede(graph, id, {ops::broadcast_rows(places, projected)});
  }
}

}  // namespace sampan

#include <algorithm>
#include <map>
#include <ranges>

#include "sampan/ops/core/random.h"
#include "sampan/ops/sequence/selection.h"
#include "sampan/ops/sequence/self_attention.h"
#include "sampan/passes/match.h"
#include "sampan/passes/passes.h"

namespace sampan {
namespace {

// Cuts each sequence to its first row. An empty one stays empty, so that it still gives zeros.
Selection cut_to_first_rows(const Call& call) {
  const Structure& x = *call.in(0).structure;
  std::vector<Index> starts{0};
  std::vector<Index> rows;
  for (Index sample = 0; sample < x.samples(); ++sample) {
    if (!x.rows_of(sample).empty()) rows.push_back(x.first_row(sample));
    starts.push_back(std::ssize(rows));
  }
  return {Structure::sequences(std::move(starts), x.origins()), Array<Index>::copy_of(rows)};
}

class FirstRowsPass {
 public:
  explicit FirstRowsPass(Graph& graph)
      : graph_(graph), order_(graph.sorted()), cut_(graph.node_count()) {}

  void run() {
    for (const int id : order_ | std::views::reverse) cut_[id] = can_cut(graph_.node(id));
    if (std::ranges::none_of(order_, [&](int id) { return cut_[id] && attends(graph_.node(id)); }))
      return;
    for (const int id : order_) {
      const Node node = graph_.node(id);
      graph_.set_place(node.layer, false);
      if (cut_[id]) rebuild(node);
      if (node.op->as<ops::FirstRows>() != nullptr && short_.contains(node.inputs[0])) {
        graph_.set_input(id, 0, short_.at(node.inputs[0]).id);
      }
    }
    graph_.prune();
  }

 private:
  static bool attends(const Node& node) {
    return node.op->as<ops::AttendsWithinSequences>() != nullptr;
  }

  bool has_rows(int value) const { return value != kNone && graph_.type(value).domain != kGlobal; }

  bool reads_first_rows(int reader, int value) const {
    const Node& node = graph_.node(reader);
    if (node.op->as<ops::FirstRows>() != nullptr) return true;
    return cut_[reader] &&
           (!attends(node) || std::count(node.inputs.begin() + 1, node.inputs.end(), value) == 0);
  }

  bool can_cut(const Node& node) const {
    if (node.outputs.size() != 1 ||
        !(node.op->traits().row_wise || attends(node) || node.op->as<ops::Dropout>() != nullptr)) {
      return false;
    }
    const Type result = graph_.type(node.outputs[0]);
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (!has_rows(node.inputs[i]) || !node.op->reads_data(i)) continue;
      // Otherwise the op checks its inputs' lengths or ids, in all rows.
      const Type input = graph_.type(node.inputs[i]);
      if (input.layout != result.layout || input.kind != Kind::kDense) return false;
    }
    return result.domain == kBatch && result.level == 1 &&
           std::ranges::all_of(graph_.readers(node.outputs[0]), [&](int reader) {
             return reads_first_rows(reader, node.outputs[0]);
           });
  }

  Var shortened(int value) {
    Var& found = short_[value];
    if (found) return found;
    const Var x = graph_.var(value);
    Var& model = models_[x.layout().id];
    const Type type =
        model ? rows_like(model, x.width(), x.kind()) : restructured(x, 1, x.width(), x.kind());
    found = ops::select_rows(x, {}, type, {.choose = cut_to_first_rows, .name = "first_rows"});
    if (!model) model = found;
    return found;
  }

  void rebuild(const Node& node) {
    std::vector<Var> inputs;
    Var leader;
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      const int value = node.inputs[i];
      if (!has_rows(value) || (attends(node) && i > 0)) {
        inputs.push_back(graph_.var(value));
        continue;
      }
      inputs.push_back(leader && !node.op->reads_data(i) ? leader.layout() : shortened(value));
      if (!leader) leader = inputs.back();
    }
    const Type result = graph_.type(node.outputs[0]);
    short_[node.outputs[0]] =
        graph_.add_shared(node.op, inputs, {rows_like(leader, result.width, result.kind)})[0];
  }

  Graph& graph_;
  std::vector<int> order_;
  std::vector<bool> cut_;      // by node
  std::map<int, Var> short_;   // by value: its first rows
  std::map<int, Var> models_;  // by layout: a value with the structure of its first rows
};

}  // namespace

void compute_only_first_rows(Graph& graph) { FirstRowsPass(graph).run(); }

}  // namespace sampan

#include <algorithm>

#include "sampan/ops/scan/steps.h"
#include "sampan/ops/sequence/selection.h"
#include "sampan/ops/sequence/sequence.h"
#include "sampan/passes/match.h"
#include "sampan/passes/passes.h"

namespace sampan {
namespace {

bool is_reversed(const Node& node) { return static_cast<const ops::StepsOp&>(*node.op).reverse(); }

// Whether some finite input makes its result or its derivative infinite.
bool has_pole(const Op& op) {
  const auto* elementwise = op.as<ops::ElementwiseOp>();
  if (elementwise == nullptr) return false;
  return elementwise->is(Opcode::kDivide) || elementwise->is(Opcode::kPower) ||
         info_of(elementwise->program().code[0].activation).has_pole;
}

class Reorder {
 public:
  Reorder(Graph& graph, bool into_loops) : graph_(graph), into_loops_(into_loops) {}

  // New nodes are visited too, so a chain of moves needs one sweep.
  bool sweep() {
    bool changed = false;
    for (int id = 0; id < graph_.node_count(); ++id) {
      const Node node = graph_.node(id);
      if (!node.op) continue;
      graph_.set_place(node.layer, false);
      if (node.op->as<ops::ToSteps>() != nullptr) {
        changed |= cancel(id, node) || pull_into_steps(id, node);
      } else if (node.op->traits().row_wise && !row_inputs(node).empty()) {
        changed |= move_before_copies<ops::BroadcastToSteps>(id, node) ||
                   move_before_copies<ops::ExpandSamples>(id, node) || narrow_in_steps(id, node);
      }
    }
    return changed;
  }

 private:
  std::vector<int> row_inputs(const Node& node) const {
    std::vector<int> inputs = node.inputs;
    std::erase_if(inputs, [&](int v) { return v == kNone || graph_.type(v).domain == kGlobal; });
    return inputs;
  }

  // The numbers that copying a row moves, roughly.
  Index copy_cost(int value) const {
    constexpr Index kUnknown = Index{1} << 40;
    const Type type = graph_.type(value);
    if (type.kind == Kind::kSparse) return 1;
    return type.width == kVaries ? kUnknown : type.width;
  }

  // The same op on other rows.
  std::vector<Var> repeat(const Node& node, FunctionRef<Var(Var)> move_input) {
    std::vector<Var> inputs;
    Var leader;
    for (const int value : node.inputs) {
      const Var input = graph_.var(value);
      const bool moves = input && input.domain() != kGlobal;
      inputs.push_back(moves ? move_input(input) : input);
      if (moves && !leader) leader = inputs.back();
    }
    std::vector<Type> types;
    types.reserve(node.outputs.size());
    for (const int value : node.outputs) {
      types.push_back(rows_like(leader, graph_.type(value).width, graph_.type(value).kind));
    }
    graph_.set_place(node.layer, false);
    return graph_.add_shared(node.op, inputs, types);
  }

  // The time-major buffer that `value` is the sequence form of, if to_steps would only turn it back
  // into that.
  int buffer_of(int value, const Node& to_steps) const {
    const Node* from = made_by<ops::FromSteps>(graph_, value);
    const bool undoes = from != nullptr && from->inputs[1] == to_steps.inputs[1] &&
                        is_reversed(*from) == is_reversed(to_steps);
    return undoes ? from->inputs[0] : kNone;
  }

  bool cancel(int id, const Node& node) {
    const int time_major = buffer_of(node.inputs[0], node);
    if (time_major != kNone) supersede(graph_, id, {graph_.var(time_major)});
    return time_major != kNone;
  }

  // to_steps(f(x)) becomes f(to_steps(x)) where x is no wider.
  bool pull_into_steps(int id, const Node& node) {
    const int value = node.inputs[0];
    const Node op = graph_.node(graph_.producer(value));
    if (!op.op->traits().row_wise || op.outputs.size() != 1 || !has_one_reader(graph_, value)) {
      return false;
    }
    Index cost = 0;
    for (const int input : row_inputs(op)) {
      if (graph_.type(input).layout != graph_.type(value).layout) return false;
      if (buffer_of(input, node) == kNone) cost += copy_cost(input);
    }
    if (cost > copy_cost(value)) return false;
    const int domain = graph_.type(node.outputs[0]).domain;
    supersede(graph_, id,
              repeat(op, [&](Var x) { return ops::to_steps(x, domain, is_reversed(node)); }));
    return true;
  }

  // f(from_steps(y), label) becomes from_steps(f(y, to_steps(label))) where f gives single numbers.
  bool narrow_in_steps(int id, const Node& node) {
    const std::vector<int> inputs = row_inputs(node);
    const Type wide = graph_.type(inputs[0]);
    const Node* found = made_by<ops::FromSteps>(graph_, inputs[0]);
    if (!into_loops_ || found == nullptr || wide.domain != kBatch || wide.level != 1 ||
        wide.layout == inputs[0] || copy_cost(inputs[0]) == 1) {
      return false;
    }
    const auto narrow = [&](int v) { return copy_cost(v) == 1 && graph_.type(v).level == 1; };
    const auto cheap = [&](int v) { return narrow(v) || graph_.readers(v).empty(); };
    if (!std::all_of(inputs.begin() + 1, inputs.end(), narrow) ||
        !std::all_of(node.outputs.begin(), node.outputs.end(), cheap) || !narrow(node.outputs[0])) {
      return false;
    }
    const int domain = graph_.type(found->inputs[0]).domain;
    const bool reverse = is_reversed(*found);
    std::vector<Var> results =
        repeat(node, [&](Var x) { return ops::to_steps(x, domain, reverse); });
    for (Var& result : results) result = ops::from_steps(result, reverse);
    supersede(graph_, id, results);
    return true;
  }

  // f(copies(x)) becomes copies(f(x)), for a broadcast or an expansion.
  template <class Copier>
  bool move_before_copies(int id, const Node& node) {
    // An empty sequence takes no copy of its row, which is often zeros. The op would now meet that
    // row, and a gradient of zero times infinity is NaN.
    if (has_pole(*node.op)) return false;
    int guide = kNone;
    int layout = kNone;
    for (const int input : row_inputs(node)) {
      const Node* copies = made_by<Copier>(graph_, input);
      if (copies == nullptr || (guide != kNone && guide != copies->inputs[1])) return false;
      guide = copies->inputs[1];
      // Sequences of a sample that takes no copy need not be equally long.
      const Type source = graph_.type(copies->inputs[0]);
      if (source.level == 0) continue;
      if (layout != kNone && layout != source.layout) return false;
      layout = source.layout;
    }
    std::vector<Var> results = repeat(
        node, [&](Var x) { return graph_.var(graph_.node(graph_.producer(x.id)).inputs[0]); });
    for (Var& result : results) {
      result = std::is_same_v<Copier, ops::BroadcastToSteps>
                   ? ops::broadcast(result, graph_.type(guide).domain)
                   : ops::expand(result, graph_.var(guide), {});
    }
    supersede(graph_, id, results);
    return true;
  }

  Graph& graph_;
  bool into_loops_;
};

}  // namespace

void reorder(Graph& graph, bool into_loops) {
  Reorder pass(graph, into_loops);
  while (pass.sweep()) {
  }
}

}  // namespace sampan

#include <algorithm>

#include "sampan/ops/core/require.h"
#include "sampan/ops/core/shapes.h"
#include "sampan/ops/scan/steps.h"
#include "sampan/passes/passes.h"

namespace sampan {
namespace {

bool passes_gradient(const Node& node, int input) {
  return node.op->traits().differentiable && node.inputs[input] != kNone &&
         node.op->reads_data(input);
}

// Marks the dense values that can be reached from `pending` by `next`.
std::vector<bool> reach(const Graph& graph, std::vector<int> pending,
                        FunctionRef<void(int, std::vector<int>&)> next) {
  std::vector<bool> reached(graph.value_count());
  while (!pending.empty()) {
    const int value = pending.back();
    pending.pop_back();
    if (reached[value] || graph.type(value).kind != Kind::kDense) continue;
    reached[value] = true;
    next(value, pending);
  }
  return reached;
}

// The values that lie between a parameter and a cost.
std::vector<bool> find_active(const Graph& graph, const std::vector<int>& nodes) {
  std::vector<int> learned;
  std::vector<int> costs;
  for (const int id : nodes) {
    const Node& node = graph.node(id);
    if (node.op->traits().wants_gradient) learned.push_back(node.outputs[0]);
    if (node.op->traits().starts_gradient) costs.push_back(node.inputs[0]);
  }
  std::vector<bool> active = reach(graph, learned, [&](int value, std::vector<int>& pending) {
    for (const int reader : graph.readers(value)) {
      const Node& node = graph.node(reader);
      for (int i = 0; i < std::ssize(node.inputs); ++i) {
        if (node.inputs[i] != value || !passes_gradient(node, i)) continue;
        pending.insert(pending.end(), node.outputs.begin(), node.outputs.end());
      }
    }
  });
  const std::vector<bool> useful = reach(graph, costs, [&](int value, std::vector<int>& pending) {
    const Node& node = graph.node(graph.producer(value));
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (passes_gradient(node, i)) pending.push_back(node.inputs[i]);
    }
  });
  for (std::size_t i = 0; i < active.size(); ++i) active[i] = active[i] && useful[i];
  return active;
}

class GradientPass final : public Backward {
 public:
  explicit GradientPass(Graph& graph)
      : graph_(graph),
        order_(graph.sorted()),
        active_(find_active(graph, order_)),
        terms_(graph.value_count()),
        returning_(graph.node_count()) {}

  void run() {
    // What comes back through a memory is named before it is known, which closes the cycle.
    for (const int id : order_) {
      visit(id);
      if (!node_.op->traits().memory || !active_[node_.outputs[0]] || !wants(ops::kMemorySource)) {
        continue;
      }
      const Var source = in(ops::kMemorySource);
      returning_[id] = ops::reverse_memory(source, source.width());
      add(ops::kMemorySource, returning_[id]);
    }
    std::for_each(order_.rbegin(), order_.rend(), [&](int id) { differentiate(id); });
  }

  const Node& node() const override { return node_; }
  Var in(int input) const override { return graph_.var(node_.inputs[input]); }
  Var out(int output) const override { return graph_.var(node_.outputs[output]); }
  Var d(int output) const override { return gradients_[output]; }

  bool wants(int input) const override {
    return passes_gradient(node_, input) && active_[node_.inputs[input]];
  }

  void add(int input, Var gradient) override {
    if (!wants(input)) return;
    // Inputs need only agree in their numbers of rows, so a gradient may have another's structure.
    const Var x = in(input);
    if (gradient.level() != x.level() || (x.level() == 2 && gradient.layout() != x.layout())) {
      gradient = ops::with_layout(gradient, x);
    }
    // Likewise it may have the varying width of an image, where the rule of x counts on its own.
    if (gradient.width() == kVaries && x.width() != kVaries && x.domain() != kGlobal) {
      gradient = ops::require_width(gradient, x.width());
    }
    terms_[x.id].push_back(gradient);
  }

 private:
  void visit(int id) {
    node_ = graph_.node(id);
    graph_.set_place(node_.layer, true);
  }

  void differentiate(int id) {
    visit(id);
    const Traits& traits = node_.op->traits();
    gradients_.clear();
    bool arrived = false;
    for (const int value : node_.outputs) {
      const Var total = terms_[value].empty() ? Var() : ops::total(terms_[value]);
      gradients_.push_back(total && !traits.given ? ops::dense(total) : total);
      arrived |= static_cast<bool>(total);
    }
    if (returning_[id]) ops::set_source(returning_[id], arrived ? d(0) : ops::zeros_like(out(0)));
    bool wanted = traits.wants_gradient;
    for (int i = 0; i < input_count(); ++i) wanted |= wants(i);
    if (wanted && (arrived || traits.starts_gradient)) node_.op->gradient(*this);
  }

  Graph& graph_;
  std::vector<int> order_;
  std::vector<bool> active_;
  std::vector<std::vector<Var>> terms_;  // by value
  std::vector<Var> returning_;           // by memory node
  Node node_;
  std::vector<Var> gradients_;
};

}  // namespace

void add_gradients(Graph& graph) { GradientPass(graph).run(); }

}  // namespace sampan

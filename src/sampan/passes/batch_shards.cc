#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "sampan/ops/scan/steps.h"
#include "sampan/passes/passes.h"

namespace sampan {
namespace {

// The same ops on values of the same widths, and so the same work.
bool are_twins(const Graph& graph, const Loop& first, const Loop& second) {
  const auto same_width = [&](int a, int b) { return graph.type(a).width == graph.type(b).width; };
  return first.domain == second.domain &&
         std::ranges::equal(first.nodes, second.nodes, [&](int a, int b) {
           const Op& own = *graph.node(a).op;
           const Op& other = *graph.node(b).op;
           return typeid(own) == typeid(other) &&
                  std::ranges::equal(graph.node(a).outputs, graph.node(b).outputs, same_width);
         });
}

class ShardChooser {
 public:
  explicit ShardChooser(Graph& graph) : graph_(graph) {}

  void visit(const Block& block) {
    for (auto next = block.begin(); next != block.end();) {
      const auto first = next++;
      while (next != block.end() && next->beside_previous) ++next;
      if (first->loop) visit_side_by_side({first, next});
    }
  }

  void rewrite_plans() {
    for (const auto& [domain, twins] : twins_) {
      replace_plan(domain,
                   stepped_.contains(domain) ? ops::single_shard_plan_op() : ops::plan_op(twins));
    }
  }

 private:
  void visit_side_by_side(std::span<const Stage> stages) {
    for (const Stage& stage : stages) {
      const Loop& loop = *stage.loop;
      visit(loop.body);
      if (loop.style == Loop::Style::kSearch) continue;
      if (loop.style == Loop::Style::kStep) stepped_.insert(loop.domain);
      const auto count = std::ranges::count_if(
          stages, [&](const Stage& other) { return are_twins(graph_, loop, *other.loop); });
      // All loops of a domain have the same shards.
      twins_[loop.domain] = std::gcd(twins_[loop.domain], static_cast<int>(count));
    }
  }

  void replace_plan(int domain, std::shared_ptr<const Op> op) {
    const int plan = graph_.producer(graph_.domain(domain).plan);
    graph_.rewrite(plan, std::move(op), graph_.node(plan).inputs, graph_.node(plan).outputs);
  }

  Graph& graph_;
  std::map<int, int> twins_;  // by domain
  std::set<int> stepped_;
};

}  // namespace

void choose_batch_shards(Graph& graph, const Program& program) {
  ShardChooser chooser(graph);
  chooser.visit(program.forward);
  chooser.visit(program.backward);
  chooser.rewrite_plans();
}

}  // namespace sampan

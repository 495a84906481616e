#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "sampan/graph/op.h"
#include "sampan/passes/cycles.h"
#include "sampan/passes/passes.h"

namespace sampan {
namespace {

// Sets of nodes that stay together.
using Units = std::vector<std::vector<int>>;

// Units from `first_loop` on are loops. Each brings forward the later ones that wait for nothing
// that is still to come, so that they can run side by side.
std::vector<int> with_loops_together(const Edges& producers, int first_loop) {
  const std::vector<int> order = topological_order(producers);
  std::vector<int> waiting(order.size());
  std::ranges::transform(producers, waiting.begin(), [](const auto& own) { return own.size(); });
  const Edges readers = reversed(producers);
  std::set<int> ready_loops;
  for (int unit = first_loop; unit < std::ssize(order); ++unit) {
    if (waiting[unit] == 0) ready_loops.insert(unit);
  }
  std::vector<int> result;
  const auto place = [&](int unit) {
    result.push_back(unit);
    for (const int reader : readers[unit]) {
      if (--waiting[reader] == 0 && reader >= first_loop) ready_loops.insert(reader);
    }
  };
  for (const int unit : order) {
    if (unit < first_loop) {
      place(unit);
    } else if (ready_loops.contains(unit)) {
      for (const int loop : std::exchange(ready_loops, {})) place(loop);
    }
  }
  return result;
}

class Arranger {
 public:
  Arranger(const Graph& graph, bool hoist, bool sink)
      : graph_(graph), hoist_(hoist), sink_(sink), stepped_(graph.domain_count()) {}

  // `open` is the domain of the innermost loop around these nodes.
  Block arrange(std::vector<int> nodes, int open) {
    Units units;
    std::vector<int> domains;
    std::set<int> in_loops;
    const auto is_in_loop = [&](int node) { return in_loops.contains(node); };
    for (auto& [domain, inside] : by_domain(nodes, open)) {
      std::erase_if(inside, is_in_loop);
      for (std::vector<int>& members : find_loops(inside, domain)) {
        std::sort(members.begin(), members.end());
        in_loops.insert(members.begin(), members.end());
        units.push_back(std::move(members));
        domains.push_back(domain);
      }
    }
    std::erase_if(nodes, is_in_loop);
    // Nodes keep the order in which they were made. Loops come as late as they can, which brings
    // those that are independent together.
    const int first_loop = static_cast<int>(nodes.size());
    units.insert(units.begin(), nodes.size(), {});
    for (int i = 0; i < first_loop; ++i) units[i] = {nodes[i]};
    Block block;
    for (const int unit : with_loops_together(producers(units), first_loop)) {
      Stage& stage = block.emplace_back();
      if (unit >= first_loop) {
        stage.loop = make_loop(units[unit], domains[unit - first_loop]);
      } else {
        stage.node = units[unit][0];
      }
    }
    return block;
  }

 private:
  const Traits& traits(int node) const { return graph_.node(node).op->traits(); }
  bool is_search(int domain) const { return !graph_.domain(domain).given.empty(); }

  // The nodes within each domain that lies inside `open`. Outer domains come first.
  std::map<int, std::vector<int>> by_domain(const std::vector<int>& nodes, int open) const {
    std::map<int, std::vector<int>> found;
    for (const int node : nodes) {
      for (int domain = graph_.home(node); domain > open; domain = graph_.domain(domain).parent) {
        found[domain].push_back(node);
      }
    }
    return found;
  }

  // For each unit, the others that it reads.
  Edges producers(const Units& units) const {
    std::map<int, int> unit_of;
    for (int unit = 0; unit < std::ssize(units); ++unit) {
      for (const int node : units[unit]) unit_of[node] = unit;
    }
    Edges edges(units.size());
    for (const auto& [node, unit] : unit_of) {
      for (const int input : graph_.node(node).inputs) {
        const auto found = input == kNone ? unit_of.end() : unit_of.find(graph_.producer(input));
        if (found != unit_of.end() && found->second != unit) edges[unit].push_back(found->second);
      }
    }
    return edges;
  }

  // The domain directly inside `domain` that holds the node, or `domain` itself.
  int child_holding(int node, int domain) const {
    int home = graph_.home(node);
    while (home != domain && graph_.domain(home).parent != domain)
      home = graph_.domain(home).parent;
    return home;
  }

  // Each node of a domain by itself, but an inner group as a whole, since its plan depends on which
  // outer slots it is given.
  Units units_of(const std::vector<int>& nodes, int domain) const {
    Units units;
    std::map<int, std::size_t> groups;
    for (const int node : nodes) {
      const int child = child_holding(node, domain);
      if (child == domain) {
        if (!traits(node).boundary || is_search(domain)) units.push_back({node});
        continue;
      }
      const auto [place, added] = groups.try_emplace(child, units.size());
      if (added) units.emplace_back();
      units[place->second].push_back(node);
    }
    return units;
  }

  bool must_see_steps(const std::vector<int>& unit, int domain) const {
    const int child = child_holding(unit[0], domain);
    if (child == domain) return traits(unit[0]).memory || traits(unit[0]).per_step;
    // A group's gradient needs the very plans that its forward pass had.
    return stepped_[child] || !hoist_ || !sink_ ||
           std::any_of(unit.begin(), unit.end(), [&](int node) { return traits(node).per_step; });
  }

  // Sets of units, one for each loop.
  std::vector<std::vector<int>> choose_loops(const Units& units, int domain) const {
    const Edges reads = producers(units);
    std::vector<std::vector<int>> cycles = components(reads);
    std::erase_if(cycles, [&](const std::vector<int>& cycle) {
      return cycle.size() == 1 && !must_see_steps(units[cycle[0]], domain);
    });
    if (hoist_ && sink_ && !is_search(domain)) return cycles;

    std::vector<bool> core(units.size());
    for (const std::vector<int>& cycle : cycles) {
      for (const int unit : cycle) core[unit] = true;
    }
    const std::vector<bool> before = reachable(reads, core);
    const std::vector<bool> after = reachable(reversed(reads), core);
    std::vector<int> members;
    for (int unit = 0; unit < std::ssize(units); ++unit) {
      if (is_search(domain) || (after[unit] ? before[unit] || !sink_ : !hoist_)) {
        members.push_back(unit);
      }
    }
    if (members.empty()) return {};
    return {members};
  }

  Units find_loops(const std::vector<int>& nodes, int domain) {
    const Units units = units_of(nodes, domain);
    Units loops;
    for (const std::vector<int>& chosen : choose_loops(units, domain)) {
      std::vector<int>& members = loops.emplace_back();
      for (const int unit : chosen) {
        members.insert(members.end(), units[unit].begin(), units[unit].end());
        const int child = child_holding(units[unit][0], domain);
        if (child != domain) stepped_[child] = true;
      }
    }
    return loops;
  }

  bool is_static(int id, int domain) const {
    const Node& node = graph_.node(id);
    if (graph_.home(id) != domain || traits(id).per_step) return false;
    if (traits(id).memory) return graph_.type(node.outputs[0]).level == 0;
    const auto* op = node.op->as<RangeOp>();
    return op != nullptr && op->split() != Split::kWhole &&
           std::all_of(node.outputs.begin(), node.outputs.end(),
                       [&](int value) { return graph_.type(value).domain == domain; });
  }

  std::unique_ptr<Loop> make_loop(const std::vector<int>& nodes, int domain) {
    auto loop = std::make_unique<Loop>();
    loop->domain = domain;
    loop->backward = graph_.node(nodes[0]).backward;
    loop->nodes = nodes;
    std::vector<int> body;
    for (const int node : nodes) {
      const bool own = graph_.home(node) == domain;
      if (own && traits(node).memory) {
        loop->memories.push_back(node);
      } else if (own && graph_.node(node).op->as<DriverOp>() != nullptr) {
        loop->driver = node;
      } else {
        body.push_back(node);
      }
    }
    loop->body = arrange(std::move(body), domain);
    if (is_search(domain)) {
      loop->style = Loop::Style::kSearch;
    } else if (std::all_of(nodes.begin(), nodes.end(),
                           [&](int node) { return is_static(node, domain); })) {
      loop->style = Loop::Style::kStatic;
    }
    return loop;
  }

  const Graph& graph_;
  bool hoist_;
  bool sink_;
  std::vector<bool> stepped_;  // by domain: whether its group is inside a loop of its parent
};

}  // namespace

Program arrange(const Graph& graph, bool hoist, bool sink) {
  std::vector<int> forward;
  std::vector<int> backward;
  for (int id = 0; id < graph.node_count(); ++id) {
    if (graph.node(id).op) (graph.node(id).backward ? backward : forward).push_back(id);
  }
  Arranger arranger(graph, hoist, sink);
  Program program;
  program.forward = arranger.arrange(std::move(forward), kBatch);
  program.backward = arranger.arrange(std::move(backward), kBatch);
  return program;
}

}  // namespace sampan

#include <algorithm>

#include "sampan/graph/op.h"
#include "sampan/ops/scan/steps.h"
#include "sampan/passes/passes.h"

namespace sampan {
namespace {

bool contains(const std::vector<int>& items, int item) {
  return std::find(items.begin(), items.end(), item) != items.end();
}

// Walks a program backwards, knowing the values whose data is still to be read.
class StoragePlanner {
 public:
  StoragePlanner(const Graph& graph, bool in_place) : graph_(graph), in_place_(in_place) {}

  void plan(Block& block, std::vector<bool>& live) const {
    for (auto stage = block.rbegin(); stage != block.rend(); ++stage) {
      if (stage->loop) plan_loop(*stage->loop, live);
      const std::vector<int> nodes = stage->loop ? stage->loop->nodes : std::vector{stage->node};
      for (const int id : nodes) {
        const Node& node = graph_.node(id);
        for (int i = 0; i < std::ssize(node.inputs); ++i) {
          const int value = node.inputs[i];
          if (value == kNone || !node.op->reads_data(i) || live[value]) continue;
          stage->releases.push_back(value);
          live[value] = true;
        }
      }
      if (!stage->loop && in_place_) choose_donors(*stage);
      for (const int id : nodes) {
        for (const int value : graph_.node(id).outputs) {
          if (!live[value]) stage->releases.push_back(value);
          live[value] = false;
        }
      }
    }
    for (std::size_t first = 0, i = 1; i < block.size(); ++i) {
      block[i].beside_previous = std::all_of(&block[first], &block[i], [&](const Stage& earlier) {
        return are_independent(earlier, block[i]);
      });
      if (!block[i].beside_previous) first = i;
    }
  }

 private:
  // Whether both are static loops, and the later neither reads what the earlier makes nor may
  // overwrite what it reads.
  bool are_independent(const Stage& earlier, const Stage& later) const {
    for (const Stage* stage : {&earlier, &later}) {
      if (!stage->loop || stage->loop->style != Loop::Style::kStatic) return false;
    }
    return std::none_of(later.loop->imports.begin(), later.loop->imports.end(), [&](int value) {
      const Type type = graph_.type(value);
      return contains(earlier.loop->exports, value) ||
             (type.kind == Kind::kDense && type.domain != kGlobal &&
              contains(earlier.loop->imports, value) && contains(later.releases, value));
    });
  }

  void choose_donors(Stage& stage) const {
    const Node& node = graph_.node(stage.node);
    std::vector<int> dying = stage.releases;
    for (int output = 0; output < std::ssize(node.outputs); ++output) {
      const auto donor = std::find_if(dying.begin(), dying.end(),
                                      [&](int value) { return can_donate(node, output, value); });
      stage.donors.push_back(kNone);
      if (donor == dying.end()) continue;
      stage.donors.back() = static_cast<int>(
          std::find(node.inputs.begin(), node.inputs.end(), *donor) - node.inputs.begin());
      dying.erase(donor);
    }
  }

  bool can_donate(const Node& node, int output, int value) const {
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (node.inputs[i] == value && node.op->reads_data(i) && !node.op->may_overwrite(output, i)) {
        return false;
      }
    }
    return graph_.type(value).kind == Kind::kDense;
  }

  void find_imports_and_exports(Loop& loop) const {
    const auto inside = [&](int node) {
      return std::binary_search(loop.nodes.begin(), loop.nodes.end(), node);
    };
    for (const int id : loop.nodes) {
      for (const int value : graph_.node(id).inputs) {
        if (value != kNone && !inside(graph_.producer(value)) && !contains(loop.imports, value)) {
          loop.imports.push_back(value);
        }
      }
      for (const int value : graph_.node(id).outputs) {
        const std::vector<int>& readers = graph_.readers(value);
        if (!std::all_of(readers.begin(), readers.end(), inside)) loop.exports.push_back(value);
      }
    }
  }

  void find_short_lived(Loop& loop, const std::vector<bool>& live) const {
    std::vector<int> remembered;
    remembered.reserve(loop.memories.size());
    for (const int id : loop.memories) {
      remembered.push_back(graph_.node(id).inputs[ops::kMemorySource]);
    }
    for (const int id : loop.nodes) {
      const Node& node = graph_.node(id);
      for (const int value : node.outputs) {
        const Type type = graph_.type(value);
        // A memory's rows would be overwritten before another memory had copied them.
        if (live[value] || (node.op->traits().memory && contains(remembered, value))) continue;
        if (type.kind == Kind::kDense && type.level == 0) loop.short_lived.push_back(value);
      }
    }
  }

  void plan_loop(Loop& loop, std::vector<bool> live) const {
    find_imports_and_exports(loop);
    if (loop.style == Loop::Style::kStatic) find_short_lived(loop, live);
    std::vector<int> outside_body = loop.memories;
    if (loop.driver != kNone) outside_body.push_back(loop.driver);
    for (const int id : outside_body) {
      for (const int value : graph_.node(id).inputs) {
        if (value != kNone) live[value] = true;
      }
    }
    for (const int value : loop.exports) live[value] = true;
    plan(loop.body, live);
  }

  const Graph& graph_;
  bool in_place_;
};

}  // namespace

void plan_storage(const Graph& graph, Program& program, bool in_place) {
  const StoragePlanner planner(graph, in_place);
  std::vector<bool> live(graph.value_count());
  planner.plan(program.backward, live);
  planner.plan(program.forward, live);
}

}  // namespace sampan

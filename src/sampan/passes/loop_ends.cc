#include <algorithm>
#include <limits>
#include <set>

#include "sampan/ops/scan/steps.h"
#include "sampan/passes/passes.h"

namespace sampan {
namespace {

// A mask of the values for which `holds` is true. Those that it has no bit for are left out.
unsigned mask_of(const std::vector<int>& values, FunctionRef<bool(int)> holds) {
  unsigned mask = 0;
  for (int i = 0; i < std::ssize(values) && i < std::numeric_limits<unsigned>::digits; ++i) {
    if (values[i] != kNone && holds(values[i])) mask |= input_bit(i);
  }
  return mask;
}

void mark_first_zeros(const Graph& graph, Loop& loop) {
  for (Stage& stage : loop.body) {
    stage.zero_at_first = mask_of(graph.node(stage.node).inputs, [&](int value) {
      const int producer = graph.producer(value);
      return std::ranges::count(loop.memories, producer) > 0 &&
             graph.node(producer).inputs[ops::kMemoryBoot] == kNone;
    });
  }
}

void mark_unread_at_last(const Graph& graph, Loop& loop) {
  std::set<int> idle(loop.memories.begin(), loop.memories.end());
  const auto is_unread = [&](int value) {
    return std::ranges::all_of(graph.readers(value), [&](int node) { return idle.contains(node); });
  };
  for (auto stage = loop.body.rbegin(); stage != loop.body.rend(); ++stage) {
    const std::vector<int>& outputs = graph.node(stage->node).outputs;
    stage->unread_at_last = mask_of(outputs, is_unread);
    stage->idle_at_last = std::ranges::all_of(outputs, is_unread);
    if (stage->idle_at_last) idle.insert(stage->node);
  }
}

}  // namespace

void trim_loop_ends(const Graph& graph, Block& block) {
  for (Stage& stage : block) {
    if (!stage.loop) continue;
    if (stage.loop->style != Loop::Style::kStatic) {
      trim_loop_ends(graph, stage.loop->body);
    } else if (stage.loop->backward) {
      // A forward op must run all the same, since it may refuse its input.
      mark_unread_at_last(graph, *stage.loop);
    } else {
      mark_first_zeros(graph, *stage.loop);
    }
  }
}

}  // namespace sampan

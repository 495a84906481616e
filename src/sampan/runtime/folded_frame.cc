#include "sampan/runtime/folded_frame.h"

#include <algorithm>

#include "sampan/ops/image/folded_filters.h"

namespace sampan {

FoldedFrame::FoldedFrame(const Graph& graph, Block& forward) : graph_(graph) {
  const auto is_given = [&](int node) { return graph.node(node).op->traits().given; };
  std::vector<bool> kept(graph.value_count());
  for (Stage& stage : forward) {
    if (stage.loop || !ops::folds_filters(*graph.node(stage.node).op)) continue;
    const Node& node = graph.node(stage.node);
    const auto is_ready = [&](int value) {
      return value == kNone || is_given(graph.producer(value));
    };
    if (!std::ranges::all_of(node.inputs, is_ready)) continue;
    folds_.push_back({.node = stage.node});
    std::ranges::copy_if(node.inputs, std::back_inserter(fold_inputs_),
                         [](int value) { return value != kNone; });
    for (const int value : node.outputs) kept[value] = true;
  }
  if (folds_.empty()) return;
  std::erase_if(forward, [&](const Stage& stage) {
    return !stage.loop &&
           (is_given(stage.node) || std::ranges::count(folds_, stage.node, &Stage::node) > 0);
  });
  for (Stage& stage : forward)
    std::erase_if(stage.releases, [&](int value) { return kept[value]; });
  for (int value = 0; value < graph.value_count(); ++value) {
    const bool exists = graph.node(graph.producer(value)).op != nullptr;
    if (exists && !kept[value] && !only_folds_read(value)) passing_.push_back(value);
  }
}

FoldedFrame::~FoldedFrame() { const std::unique_ptr<Left> last(left_); }

bool FoldedFrame::only_folds_read(int value) const {
  const std::vector<int>& readers = graph_.readers(value);
  return !readers.empty() && std::ranges::all_of(readers, [&](int reader) {
    return std::ranges::count(folds_, reader, &Stage::node) > 0;
  });
}

Frame FoldedFrame::take(const Origin& origin) const {
  const std::unique_ptr<Left> left(left_.exchange(nullptr));
  return left && left->origin == origin ? std::move(left->frame) : Frame();
}

void FoldedFrame::leave(const Origin& origin, Frame frame, bool fresh) const {
  if (fresh) {
    for (const int value : fold_inputs_) frame[value] = {};
  }
  for (const int value : passing_) frame[value] = {};
  const std::unique_ptr<Left> older(
      left_.exchange(std::make_unique<Left>(Left{origin, std::move(frame)}).release()));
}

}  // namespace sampan

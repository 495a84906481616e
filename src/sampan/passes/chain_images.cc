#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "sampan/ops/image/batch_norm.h"
#include "sampan/ops/image/chain.h"
#include "sampan/passes/passes.h"

namespace sampan {
namespace {

bool convolves_in_chain(const Graph& graph, int id) {
  const std::optional<ops::ChainTraits> traits = ops::chain_traits(graph, graph.node(id));
  return traits && traits->weights > 0;
}

// A batch norm's gradient needs sums over the whole batch. Taken apart, the sums can end one chain
// and the rest can begin the next.
void split_norm_gradients(Graph& graph, Block& backward) {
  Block result;
  for (Stage& stage : backward) {
    const int id = stage.loop ? kNone : stage.node;
    result.push_back(std::move(stage));
    if (id == kNone || !ops::can_split_normalize_gradient(graph.node(id))) continue;
    if (!convolves_in_chain(graph, graph.producer(graph.node(id).inputs[0]))) continue;
    result.push_back({.node = ops::split_normalize_gradient(graph, id)});
  }
  backward = std::move(result);
}

// Whether the value is a batch norm's result that only convolutions read.
bool is_cheap_to_repeat(const Graph& graph, int value) {
  const Node& maker = graph.node(graph.producer(value));
  return !maker.backward && ops::is_normalization(*maker.op) && ops::chain_traits(graph, maker) &&
         std::ranges::all_of(graph.readers(value),
                             [&](int reader) { return convolves_in_chain(graph, reader); });
}

// The backward pass reads a batch norm's input anyway, so it computes the result again, in cache.
// That result then never goes to memory.
void repeat_normalizations(Graph& graph, Block& backward) {
  Block result;
  std::map<int, int> repeated;
  for (Stage& stage : backward) {
    if (!stage.loop && convolves_in_chain(graph, stage.node) &&
        graph.node(stage.node).op->reads_data(0)) {
      const int value = graph.node(stage.node).inputs[0];
      if (!repeated.contains(value) && is_cheap_to_repeat(graph, value)) {
        const Node maker = graph.node(graph.producer(value));
        std::vector<Var> inputs;
        inputs.reserve(maker.inputs.size());
        for (const int input : maker.inputs) inputs.push_back(graph.var(input));
        graph.set_place(maker.layer, true);
        repeated[value] = graph.add_shared(maker.op, inputs, {graph.type(value)})[0].id;
        result.push_back({.node = graph.producer(repeated[value])});
      }
      if (repeated.contains(value)) graph.set_input(stage.node, 0, repeated[value]);
    }
    result.push_back(std::move(stage));
  }
  backward = std::move(result);
}

// Reorders a block so that each chain's stages are neighbours.
class ChainBuilder {
 public:
  explicit ChainBuilder(const Graph& graph) : graph_(graph) {}

  Block build(Block block) {
    for (Stage& stage : block) {
      if (stage.loop) {
        close();
        done_.push_back(std::move(stage));
      } else if (const auto traits = ops::chain_traits(graph_, graph_.node(stage.node))) {
        link(std::move(stage), *traits);
      } else {
        pass_by(std::move(stage));
      }
    }
    close();
    return std::move(done_);
  }

 private:
  bool waits(const Node& node) const {
    return std::ranges::any_of(node.inputs, [&](int value) { return late_.contains(value); });
  }

  void link(Stage stage, const ops::ChainTraits& traits) {
    const Node& node = graph_.node(stage.node);
    const int layout = graph_.type(ops::first_chained_input(node, traits)).layout;
    if (waits(node) || layout != layout_ || weights_ + traits.weights > ops::kMostChainWeights) {
      close();
    }
    layout_ = layout;
    weights_ += traits.weights;
    if (traits.sums) late_.insert(node.outputs.begin(), node.outputs.end());
    chain_.push_back(std::move(stage));
  }

  // Work on parameters alone goes before the open chain, and all else after it.
  void pass_by(Stage stage) {
    const Node& node = graph_.node(stage.node);
    const bool prepares =
        !node.outputs.empty() && !waits(node) && std::ranges::all_of(node.inputs, [&](int value) {
          return value == kNone || graph_.type(value).domain == kGlobal;
        });
    if (chain_.empty() || prepares) {
      done_.push_back(std::move(stage));
      return;
    }
    late_.insert(node.outputs.begin(), node.outputs.end());
    after_.push_back(std::move(stage));
  }

  void close() {
    if (chain_.size() > 1 && weights_ > 0) {
      chain_.front().chain = static_cast<int>(chain_.size());
      // Each chain begins with the rows that the one before it left in cache.
      chain_.front().backwards = std::exchange(backwards_, !backwards_);
    }
    for (Block* stages : {&chain_, &after_}) {
      std::ranges::move(*stages, std::back_inserter(done_));
      stages->clear();
    }
    late_.clear();
    weights_ = 0;
  }

  const Graph& graph_;
  Block done_;
  Block chain_;
  Block after_;
  std::set<int> late_;  // values that are complete only after the open chain
  int layout_ = kNone;
  Index weights_ = 0;
  bool backwards_ = false;
};

}  // namespace

void chain_images(Graph& graph, Program& program) {
  const auto convolves = [&](const Stage& stage) {
    return !stage.loop && convolves_in_chain(graph, stage.node);
  };
  if (std::ranges::none_of(program.forward, convolves)) return;
  split_norm_gradients(graph, program.backward);
  repeat_normalizations(graph, program.backward);
  for (Block* block : {&program.forward, &program.backward}) {
    *block = ChainBuilder(graph).build(std::move(*block));
  }
}

}  // namespace sampan

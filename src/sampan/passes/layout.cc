#include "sampan/ops/image/channels.h"
#include "sampan/passes/match.h"
#include "sampan/passes/passes.h"

namespace sampan {
namespace {

using ops::ChannelOrderOp;

const ChannelOrderOp* order_op(const Graph& graph, int node) {
  return op_as<ChannelOrderOp>(graph.node(node));
}

// A channels-last image that a value is the channels-first form of.
struct Original {
  Var image;
  Index channels = 0;
};

Original original_of(Graph& graph, int value) {
  const int producer = graph.producer(value);
  const ChannelOrderOp* op = order_op(graph, producer);
  if (op == nullptr || op->to_last()) return {};
  return {graph.var(graph.node(producer).inputs[0]), op->channels()};
}

// An image is put channels-last only if it never was, and only once.
void reuse_channels_last(Graph& graph, int id, Index channels) {
  const int input = graph.node(id).inputs[0];
  if (const Original original = original_of(graph, input); original.channels == channels) {
    supersede(graph, id, {original.image});
    return;
  }
  for (const int reader : graph.readers(input)) {
    const ChannelOrderOp* twin = order_op(graph, reader);
    if (reader < id && twin != nullptr && twin->to_last() && twin->channels() == channels) {
      supersede(graph, id, {graph.var(graph.node(reader).outputs[0])});
      return;
    }
  }
}

// f(first(a), first(b)) becomes first(f(a, b)).
void move_inside(Graph& graph, int id, const ops::ElementwiseOp& elementwise) {
  const Node node = graph.node(id);
  std::vector<Var> inputs;
  Index channels = 0;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    inputs.push_back(graph.var(node.inputs[i]));
    if (elementwise.broadcasts()[i] == Broadcast::kPerColumn) return;
    if (elementwise.broadcasts()[i] != Broadcast::kFull) continue;
    const Original original = original_of(graph, node.inputs[i]);
    if (!original.image || (channels != 0 && channels != original.channels)) return;
    channels = original.channels;
    inputs.back() = original.image;
  }
  if (channels == 0) return;
  graph.set_place(node.layer, false);
  const Var inside = graph.add_shared(node.op, inputs, {graph.type(node.outputs[0])})[0];
  supersede(graph, id, {ops::to_channels_first(inside, channels)});
}

}  // namespace

void keep_channels_last(Graph& graph) {
  for (const int id : graph.sorted()) {
    const Node& node = graph.node(id);
    if (const ChannelOrderOp* op = order_op(graph, id); op != nullptr && op->to_last()) {
      reuse_channels_last(graph, id, op->channels());
    } else if (const auto* elementwise = op_as<ops::ElementwiseOp>(node);
               elementwise != nullptr && node.outputs.size() == 1) {
      move_inside(graph, id, *elementwise);
    }
  }
}

}  // namespace sampan

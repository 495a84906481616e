#include "sampan/graph/op.h"
#include "sampan/passes/passes.h"

namespace sampan {
namespace {

void drop_markers(Graph& graph) {
  for (int id = 0; id < graph.node_count(); ++id) {
    const Node& node = graph.node(id);
    if (!node.op || !node.op->traits().marker) continue;
    graph.replace(node.outputs[0], node.inputs[0]);
    graph.remove(id);
  }
  graph.prune();
}

}  // namespace

Program compile(Graph& graph, bool gradients, const PassOptions& options, bool for_cpu) {
  graph.prune();
  if (!gradients) drop_markers(graph);
  if (options.layout) keep_channels_last(graph);
  if (options.fuse && !gradients) fold_batch_norm(graph);
  if (options.fuse) fuse_batch_norm(graph);
  if (options.reorder) {
    reorder(graph, options.hoist && options.sink);
    gather_in_place(graph);
    compute_only_first_rows(graph);
    if (options.hoist && options.sink) project_once(graph);
  }
  if (gradients) add_gradients(graph);
  drop_markers(graph);
  if (options.fuse) share_softmax(graph);
  Program program = arrange(graph, options.hoist, options.sink);
  if (options.fuse) {
    fuse(graph, program);
    program = arrange(graph, options.hoist, options.sink);
  }
  if (options.fuse && for_cpu) chain_images(graph, program);
  plan_storage(graph, program, options.in_place);
  if (options.fuse) {
    trim_loop_ends(graph, program.forward);
    trim_loop_ends(graph, program.backward);
  }
  choose_batch_shards(graph, program);
  return program;
}

}  // namespace sampan

#include "sampan/runtime/placement.h"

#include <algorithm>

#include "sampan/graph/op.h"
#include "sampan/ops/core/graph_io.h"

namespace sampan {
namespace {

void sort_layers(const std::vector<LayerSpec>& layers, bool inside_host_layer, HostLayers& host,
                 std::set<std::string>& gpu_parameters) {
  for (const LayerSpec& layer : layers) {
    const bool on_host = inside_host_layer || layer.attrs.integer("device", 0) < 0;
    if (on_host) host.titles.insert(layer.title());
    std::set<std::string>& parameters = on_host ? host.parameters : gpu_parameters;
    parameters.insert(layer.weights.begin(), layer.weights.end());
    parameters.insert(layer.bias);
    sort_layers(layer.terms, on_host, host, gpu_parameters);
    sort_layers(layer.step, on_host, host, gpu_parameters);
  }
}

// Such an op belongs to a loop, or to the run's ends, rather than to a layer.
bool is_plumbing(const Node& node) {
  const Traits& traits = node.op->traits();
  return traits.given || traits.memory || traits.boundary ||
         dynamic_cast<const DriverOp*>(node.op.get()) != nullptr;
}

bool delivers(const Node& node) { return node.op->as<ops::Deliver>() != nullptr; }

}  // namespace

HostLayers HostLayers::of(const Description& description) {
  HostLayers host;
  std::set<std::string> gpu_parameters;
  sort_layers(description.layers, false, host, gpu_parameters);
  std::erase_if(host.parameters,
                [&](const std::string& name) { return gpu_parameters.contains(name); });
  return host;
}

Placement::Placement(const Graph& graph, const HostLayers* layers)
    : host_nodes_(graph.node_count()), host_values_(graph.value_count()) {
  for (int id = 0; id < graph.node_count(); ++id) {
    const Node& node = graph.node(id);
    if (!node.op) continue;
    const bool placed = layers != nullptr && layers->titles.contains(graph.title(node.layer));
    host_nodes_[id] =
        !is_plumbing(node) && !delivers(node) && (placed || node.op->traits().host_memory);
    const bool outside_groups = graph.home(id) <= kBatch;
    if (node.op->traits().per_step && graph.home(id) != kGlobal &&
        !(node.op->traits().communicates && outside_groups && !placed)) {
      can_share_batches_ = false;
    }
  }
  const auto needs_gpu = [&](int value, int reader) {
    const Node& node = graph.node(reader);
    return !host_nodes_[reader] && !delivers(node) &&
           node.inputs.end() !=
               std::find_if(node.inputs.begin(), node.inputs.end(), [&](const int& input) {
                 return input == value &&
                        node.op->reads_data(static_cast<int>(&input - node.inputs.data()));
               });
  };
  for (int id = 0; id < graph.node_count(); ++id) {
    // A loop joins and sums its steps on the GPU.
    if (!graph.node(id).op || graph.home(id) > kBatch) continue;
    for (const int value : graph.node(id).outputs) {
      const std::vector<int>& readers = graph.readers(value);
      host_values_[value] = std::none_of(readers.begin(), readers.end(),
                                         [&](int reader) { return needs_gpu(value, reader); });
    }
  }
}

}  // namespace sampan

// A network's lowered graph as plain Python data, for the ONNX export.

#include <nanobind/stl/map.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>

#include "sampan/backend/activation.h"
#include "sampan/bindings/common.h"
#include "sampan/graph/op.h"
#include "sampan/layers/lower.h"
#include "sampan/ops/core/graph_io.h"

namespace sampan::python {
namespace {

// Each data layer's type is its kind, level and width.
nb::tuple lower_for_inference(const Network& network, Names outputs,
                              const std::map<std::string, std::tuple<int, int, Index>>& data) {
  DataTypes types;
  for (const auto& [name, type] : data) {
    const auto [kind, level, width] = type;
    types[name] = {static_cast<Kind>(kind), level, width};
  }
  const Lowered lowered =
      lower(network.description(), {Mode::kTest, std::move(outputs)}, types, /*share_steps=*/false);
  Graph& graph = *lowered.graph;
  for (const int id : graph.sorted()) {
    const Node& node = graph.node(id);
    if (node.op->traits().marker) graph.replace(node.outputs[0], node.inputs[0]);
  }
  graph.prune();

  nb::list nodes;
  std::vector<int> delivered;  // ports are numbered in the order of their nodes
  for (const int id : graph.sorted()) {
    const auto& [op, inputs, values, layer, backward] = graph.node(id);
    if (op->as<ops::Deliver>() != nullptr) delivered.push_back(inputs[0]);
    if (values.empty()) continue;
    const Type type = graph.type(values[0]);
    nodes.append(nb::make_tuple(op->name(), op->attributes(), inputs, values, op->traits().per_step,
                                graph.title(layer), type.kind == Kind::kIds, type.width, type.level,
                                type.domain));
  }
  nb::list parameters;
  for (const auto& [name, parameter] : lowered.parameters)
    parameters.append(nb::make_tuple(name, parameter.value, parameter.width));
  nb::list results;
  for (const auto& [value, ids, prob] : lowered.outputs) {
    if (value == kNone && ids == kNone) throw ModelError("a printer has no output to export");
    results.append(delivered[value != kNone ? value : ids]);
  }
  return nb::make_tuple(nodes, lowered.data, parameters, results);
}

}  // namespace

void bind_lowering(nb::module_& module) {
  module.def("lower", &lower_for_inference,
             nb::sig("def lower(network: Network, outputs: list[str], data: dict[str, tuple[int, "
                     "int, int]], /) -> typing.Any"),
             "Returns the nodes, and the values of the data layers, parameters and outputs.");
  module.def("activation_names", [] {
    Names names;
    for (const ActivationInfo& info : kActivations) names.emplace_back(info.name);
    return names;
  });
}

}  // namespace sampan::python

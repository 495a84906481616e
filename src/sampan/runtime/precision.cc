#include "sampan/runtime/precision.h"

#include <algorithm>

#include "sampan/base/error.h"
#include "sampan/graph/op.h"

namespace sampan {
namespace {

DataTypes declared_types(const Description& description) {
  DataTypes types;
  for (const LayerSpec& layer : description.layers) {
    if (layer.type != "data") continue;
    if (!layer.attrs.has("kind")) {
      throw ModelError(text("a lower precision needs the types of all inputs, but ", layer.title(),
                            " declares none"));
    }
    const std::string& kind = layer.attrs.string("kind");
    DataType& type = types[layer.name];
    type = {Kind::kIds, static_cast<int>(std::clamp<Index>(layer.attrs.integer("level", 0), 0, 2)),
            1};
    if (kind != "index")
      type = {kind == "dense" ? Kind::kDense : Kind::kSparse, type.level, layer.size};
  }
  return types;
}

std::map<std::string, WeightBlocks> compact_forms(const Description& description,
                                                  Precision precision) {
  if (precision == Precision::kFull) return {};
  const Lowered lowered = lower(description, {Mode::kTest, description.outputs},
                                declared_types(description), /*share_steps=*/false);
  lowered.graph->prune();
  const auto suits = [&](const WeightBlock& block) {
    return block.columns > 1 && (precision != Precision::kInt8 || block.inner <= kLongestInt8Sum);
  };
  std::map<std::string, WeightBlocks> forms;
  for (const auto& [name, parameter] : lowered.parameters) {
    WeightBlocks blocks = matmul_blocks(*lowered.graph, parameter);
    if (!blocks.empty() && std::ranges::all_of(blocks, suits)) forms[name] = std::move(blocks);
  }
  return forms;
}

}  // namespace

WeightBlocks matmul_blocks(const Graph& graph, const Lowered::Parameter& parameter) {
  WeightBlocks agreed;
  for (const int reader : graph.readers(parameter.value)) {
    const Node& node = graph.node(reader);
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
      if (node.inputs[i] != parameter.value) continue;
      WeightBlocks blocks = node.op->weight_blocks(i, parameter.rows, parameter.width);
      if (blocks.empty() || (!agreed.empty() && blocks != agreed)) return {};
      agreed = std::move(blocks);
    }
  }
  return agreed;
}

std::shared_ptr<ParameterSet> with_precision(const Description& description,
                                             const ParameterSet& parameters, Precision precision) {
  const std::map<std::string, WeightBlocks> forms = compact_forms(description, precision);
  const std::shared_ptr<ParameterSet> result = parameters.snapshot();
  for (const ParameterSpec& spec : description.parameters) {
    const auto form = forms.find(spec.name);
    const auto held = result->compact(spec.name);
    if (form == forms.end()) {
      if (held) result->set(spec.name, held->expanded());
    } else if (!held || held->precision() != precision || held->blocks != form->second) {
      result->set_compact(
          spec.name, CompactWeights::of(result->value(spec.name).reals, form->second, precision));
    }
  }
  return result;
}

Precision precision_of(const ParameterSet& parameters) {
  Precision lowest = Precision::kFull;
  for (const std::string& name : parameters.names()) {
    if (const auto held = parameters.compact(name)) lowest = std::max(lowest, held->precision());
  }
  return lowest;
}

}  // namespace sampan

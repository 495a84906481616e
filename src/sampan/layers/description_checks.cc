#include <set>

#include "sampan/base/error.h"
#include "sampan/layers/layer_index.h"

namespace sampan {

void check_model(const Description& description) try {
  std::set<std::string_view> parameters;
  for (const ParameterSpec& parameter : description.parameters) {
    if (!parameters.insert(parameter.name).second) {
      throw FormatError(text("the network has two parameters named '", parameter.name, "'"));
    }
  }
  Request everything{.outputs = description.outputs};
  std::vector<std::string>& names = everything.outputs;
  names.insert(names.end(), description.objective.begin(), description.objective.end());
  for (const LayerSpec* layer : description.all_layers()) {
    if (layer->name.empty()) throw FormatError(text("a ", layer->type, " layer has no name"));
    names.push_back(layer->name);
    names.insert(names.end(), layer->inputs.begin(), layer->inputs.end());
  }
  if (description.outputs.empty()) throw FormatError("the network description has no outputs");
  const LayerIndex layers(description, everything);
  std::set<std::string_view> inputs;
  for (const std::string& name : description.inputs) {
    if (layers.spec(name).type != "data" || !inputs.insert(name).second) {
      throw FormatError(text("the input '", name, "' must be a data layer, and be listed once"));
    }
  }
} catch (const ModelError& error) {
  throw FormatError(error.what());
}

}  // namespace sampan

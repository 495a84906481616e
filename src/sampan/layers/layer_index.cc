#include "sampan/layers/layer_index.h"

#include <algorithm>

#include "sampan/base/error.h"

namespace sampan {
namespace {

void add_needs(const LayerSpec& spec, std::vector<std::string>& names) {
  for (std::size_t i = 0; i < spec.inputs.size(); ++i) {
    // Its step says which of the other inputs a group needs.
    if (spec.type != "recurrent_group" || spec.roles[i] == "in_link") {
      names.push_back(spec.inputs[i]);
    }
  }
  if (spec.type == "beam_search") names.push_back(token_layer(spec));
  if (spec.type == "group_output") names.push_back(spec.attrs.string("output"));
  if (spec.type == "step_input") names.push_back(spec.attrs.string("outer"));
  if (spec.type != "memory") return;
  names.push_back(spec.attrs.string("source"));
  if (spec.attrs.has("boot_layer")) names.push_back(spec.attrs.string("boot_layer"));
}

}  // namespace

LayerIndex::LayerIndex(const Description& description, const Request& request) {
  list(description.layers, nullptr);
  std::vector<std::string> pending = request.outputs;
  if (request.evaluators) {
    for (const LayerSpec& evaluator : description.evaluators) add_needs(evaluator, pending);
  }
  while (!pending.empty()) {
    const Entry& next = entry(pending.back());
    pending.pop_back();
    if (next.needed) continue;
    next.needed = true;
    add_needs(*next.spec, pending);
    if (next.group != nullptr) pending.push_back(next.group->name);
  }
  for (auto& [name, printer] : entries_) {
    if (printer.spec->type != "printer") continue;
    const std::vector<std::string>& inputs = printer.spec->inputs;
    printer.needed = std::all_of(inputs.begin(), inputs.end(),
                                 [&](const std::string& input) { return entry(input).needed; });
  }
}

void LayerIndex::list(const std::vector<LayerSpec>& layers, const LayerSpec* group) {
  for (const LayerSpec& layer : layers) {
    if (!entries_.emplace(layer.name, Entry{&layer, group}).second) {
      throw ModelError(text("the network has two layers named '", layer.name, "'"));
    }
    list(layer.step, &layer);
  }
}

const LayerIndex::Entry& LayerIndex::entry(const std::string& name) const {
  const auto found = entries_.find(name);
  if (found == entries_.end()) throw ModelError(text("the network has no layer '", name, "'"));
  return found->second;
}

std::string token_layer(const LayerSpec& search) {
  const std::vector<std::string> outputs = search.attrs.strings("outputs");
  if (outputs.empty()) throw ModelError(text(search.title(), ": its step returns nothing"));
  return outputs[0];
}

}  // namespace sampan

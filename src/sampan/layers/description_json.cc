#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "sampan/base/error.h"
#include "sampan/layers/description.h"

namespace sampan {
namespace {

using Json = nlohmann::json;

// A group adds two levels of JSON. The rest covers the root, terms, attributes and their lists.
constexpr int kMaxJsonDepth = (2 * Description::kMaxGroupDepth) + 8;
// Sizes can then be added, and multiplied by small numbers, without overflow.
constexpr Index kLargestSize = Index{1} << 53;
// Every term and op keeps its layer's title, so a long one would multiply a file's size in memory.
constexpr std::size_t kLongestName = 1024;

const Json* field(const Json& record, const char* name) {
  const auto found = record.find(name);
  return found == record.end() || found->is_null() ? nullptr : &*found;
}

template <class T>
void read(const Json& record, const char* name, T& target) {
  if (const Json* found = field(record, name)) found->get_to(target);
}

void read(const Json& record, const char* name, std::optional<double>& target) {
  if (const Json* found = field(record, name)) target = found->get<double>();
}

const Json::array_t& list(const Json& record, const char* name) {
  static const Json::array_t kEmpty;
  const Json* found = field(record, name);
  return found == nullptr ? kEmpty : found->get_ref<const Json::array_t&>();
}

Index whole(const Json& item, Index lowest, const std::string& owner, const char* what) {
  const auto number = item.get<double>();
  if (number < static_cast<double>(lowest) || number > static_cast<double>(kLargestSize) ||
      number != std::floor(number)) {
    throw FormatError(text(owner, " has the ", what, " ", number,
                           ", but it must be a whole number from ", lowest, " to ", kLargestSize));
  }
  return static_cast<Index>(number);
}

std::vector<std::string> names(const Json& record, const char* name) {
  std::vector<std::string> result;
  for (const Json& item : list(record, name)) {
    result.push_back(item.is_null() ? "" : item.get<std::string>());
  }
  return result;
}

void append(const Json& item, Attributes::Entry& entry) {
  if (item.is_string()) {
    entry.strings.push_back(item.get<std::string>());
  } else {
    entry.numbers.push_back(item.is_boolean() ? static_cast<double>(item.get<bool>())
                                              : item.get<double>());
  }
}

Attributes parse_attributes(const Json& record, std::string owner) {
  std::map<std::string, Attributes::Entry, std::less<>> entries;
  if (const Json* attrs = field(record, "attrs")) {
    for (const auto& [name, value] : attrs->get_ref<const Json::object_t&>()) {
      if (value.is_null()) continue;
      Attributes::Entry& entry = entries[name];
      // Python follows these links too, so a list of one name cannot stand for the name.
      const bool is_link =
          name == "source" || name == "outer" || name == "boot_layer" || name == "output";
      if (is_link || !value.is_array()) {
        append(value, entry);
        continue;
      }
      for (const Json& item : value) append(item, entry);
    }
  }
  return {std::move(owner), std::move(entries)};
}

// A term has no name or line of its own, and answers to those of its `owner`.
LayerSpec parse_layer(const Json& record, const LayerSpec* owner = nullptr) {
  LayerSpec layer;
  read(record, "name", layer.name);
  read(record, "where", layer.where);
  if (owner != nullptr) {
    layer.name = owner->name;
    layer.where = owner->where;
  }
  record.at("type").get_to(layer.type);
  if (std::max({layer.name.size(), layer.type.size(), layer.where.size()}) > kLongestName) {
    throw FormatError(text("the name, type and place of a layer may have ", kLongestName,
                           " bytes each, but one of '", layer.name.substr(0, 40), "' is longer"));
  }
  if (const Json* size = field(record, "size")) layer.size = whole(*size, 0, layer.title(), "size");
  layer.inputs = names(record, "inputs");
  layer.roles = names(record, "roles");
  layer.roles.resize(layer.inputs.size(), "input");
  layer.weights = names(record, "weights");
  read(record, "bias", layer.bias);
  read(record, "act", layer.act);
  read(record, "drop_rate", layer.drop_rate);
  if (layer.drop_rate < 0 || layer.drop_rate > 1) {
    throw FormatError(text(layer.title(), " has the drop_rate ", layer.drop_rate,
                           ", but it must be from 0 to 1"));
  }
  read(record, "error_clipping", layer.error_clipping);
  layer.attrs = parse_attributes(record, layer.title());
  for (const Json& term : list(record, "terms")) layer.terms.push_back(parse_layer(term, &layer));
  for (const Json& inner : list(record, "step")) layer.step.push_back(parse_layer(inner));
  return layer;
}

ParameterSpec parse_parameter(const Json& record) {
  ParameterSpec parameter;
  record.at("name").get_to(parameter.name);
  const std::string title = text("parameter '", parameter.name, "'");
  for (const Json& extent : list(record, "dims"))
    parameter.dims.push_back(whole(extent, 1, title, "extent"));
  if (parameter.dims.empty()) throw FormatError(text(title, " has no dims"));
  read(record, "initial_mean", parameter.initial_mean);
  read(record, "initial_std", parameter.initial_std);
  double strategy = 0;
  read(record, "initial_strategy", strategy);
  parameter.initial_uniform = strategy == 1;
  read(record, "is_static", parameter.is_static);
  read(record, "learning_rate", parameter.learning_rate);
  read(record, "momentum", parameter.momentum);
  read(record, "decay_rate", parameter.decay_rate);
  read(record, "decay_rate_l1", parameter.decay_rate_l1);
  read(record, "gradient_clipping_threshold", parameter.gradient_clipping_threshold);
  read(record, "sparse_update", parameter.sparse_update);
  read(record, "sparsity_ratio", parameter.sparsity_ratio);
  return parameter;
}

// Layers are parsed and lowered by recursion over groups, so the depth is bounded first.
void check_depth(std::string_view json) {
  int depth = 0;
  bool quoted = false;
  for (std::size_t i = 0; i < json.size(); ++i) {
    const char letter = json[i];
    if (letter == '"') {
      quoted = !quoted;
    } else if (quoted) {
      if (letter == '\\') ++i;
    } else if (letter == ']' || letter == '}') {
      --depth;
    } else if ((letter == '[' || letter == '{') && ++depth > kMaxJsonDepth) {
      throw FormatError(text("the network description is nested too deeply; groups may nest ",
                             Description::kMaxGroupDepth, " deep"));
    }
  }
}

}  // namespace

Description Description::parse(std::string_view json) {
  check_depth(json);
  try {
    const Json root = Json::parse(json);
    const Json* version = field(root, "version");
    if (version != nullptr && *version != 1 && *version != 2) {
      throw FormatError("the network description is not of format 1 or 2; upgrade Sampan");
    }
    if (field(root, "layers") == nullptr)
      throw FormatError("the network description has no layers");
    Description description;
    for (const Json& record : list(root, "layers"))
      description.layers.push_back(parse_layer(record));
    for (const Json& record : list(root, "parameters")) {
      description.parameters.push_back(parse_parameter(record));
    }
    for (const Json& record : list(root, "evaluators")) {
      description.evaluators.push_back(parse_layer(record));
    }
    description.inputs = names(root, "inputs");
    description.outputs = names(root, "outputs");
    description.objective = names(root, "objective");
    return description;
  } catch (const Json::exception& error) {
    throw FormatError(text("the network description is damaged: ", error.what()));
  }
}

}  // namespace sampan

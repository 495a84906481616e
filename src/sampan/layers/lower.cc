#include "sampan/layers/evaluators.h"
#include "sampan/layers/network_lowering.h"
#include "sampan/ops/core/elementwise.h"
#include "sampan/ops/core/graph_io.h"
#include "sampan/ops/core/random.h"
#include "sampan/ops/core/require.h"
#include "sampan/ops/core/shapes.h"
#include "sampan/ops/scan/steps.h"

namespace sampan {
namespace {

// The order in which a value leaves a group.
struct Exit {
  bool reverse;
  bool read_forward;
};

std::vector<Exit> exits_of(const NetworkLowering& lowering,
                           const std::vector<const LayerSpec*>& groups) {
  std::vector<Exit> exits;
  exits.reserve(groups.size());
  for (const LayerSpec* group : groups) {
    exits.push_back({group->attrs.flag("reverse"), lowering.reads_forward(*group)});
  }
  return exits;
}

Var leave_groups(Var x, const std::vector<Exit>& exits) {
  for (const Exit& exit : exits) {
    const bool in_order = x.level() > 0 && exit.read_forward;
    x = ops::from_steps(x, exit.reverse && !in_order);
  }
  return x;
}

}  // namespace

NetworkLowering::NetworkLowering(const Description& description, const Request& request,
                                 const DataTypes& types, bool share_steps,
                                 std::set<std::string>& sequence_memories)
    : description_(description),
      request_(request),
      types_(types),
      share_steps_(share_steps),
      sequence_memories_(sequence_memories),
      layer_index_(description, request) {
  for (const ParameterSpec& parameter : description.parameters) {
    parameter_specs_.emplace(parameter.name, &parameter);
  }
  if (!request.evaluators || !request.gradients) return;
  for (const LayerSpec& evaluator : description.evaluators) {
    if (evaluator.type != "gradient_printer") continue;
    for (const std::string& input : evaluator.inputs) gradient_ports_.emplace(input, add_port());
  }
}

Lowered NetworkLowering::run() && {
  for (const LayerSpec& layer : description_.layers) {
    if (needed(layer.name)) lower_layer(layer);
  }
  std::multiset<std::string> costs(request_.costs.begin(), request_.costs.end());
  for (const std::string& name : request_.outputs) {
    enter(spec(name));
    LayerOutput parts = in_batch(name);
    if (parts.rowless) graph().refuse("it has no rows, so it cannot be an output or a cost");
    // A layer may be listed several times, and each time counts once.
    if (const auto cost = costs.find(name); cost != costs.end()) {
      costs.erase(cost);
      if (parts.value) parts.value = ops::objective(parts.value);
    }
    result_.outputs.push_back(deliver(parts));
  }
  current_ = nullptr;
  if (request_.evaluators) {
    for (const LayerSpec& evaluator : description_.evaluators) {
      result_.evaluators.push_back(deliver_evaluator(evaluator));
    }
  }
  return std::move(result_);
}

void NetworkLowering::enter(const LayerSpec& layer) {
  current_ = &layer;
  graph().set_place(graph().add_layer(layer.title()), false);
}

void NetworkLowering::lower_layer(const LayerSpec& layer) {
  enter(layer);
  Layer view(*this, layer);
  if (layer.type == "recurrent_group") {
    lower_recurrent_group(*this, layer);
  } else if (layer.type == "beam_search") {
    lower_beam_search(*this, layer);
  } else if (layer.type == "group_output") {
    define(layer, group_output(view));
  } else {
    define(layer, layer.type == "data" ? data(view) : ordinary(view));
  }
}

LayerOutput NetworkLowering::data(const Layer& layer) {
  const std::string& name = layer.spec().name;
  if (group_of(layer.spec()) != nullptr) layer.fail("a step cannot hold a data layer; pass it in");
  const auto found = types_.find(name);
  if (found == types_.end()) {
    throw DataError(text(layer.spec().title(), " is needed, but the batch has nothing for it"));
  }
  const DataType& type = found->second;
  // Ops rely on a width that is known, so it is the batch's, whatever the layer declares.
  Var x = ops::given(graph(), {type.kind, type.width, type.level, kBatch});
  result_.data[name] = x.id;
  if (type.width == kVaries && layer.attrs().has("height")) x = ops::require_width(x, layer.size());
  LayerOutput parts;
  (type.kind == Kind::kIds ? parts.ids : parts.value) = x;
  return parts;
}

LayerOutput NetworkLowering::group_output(const Layer& layer) {
  const LayerSpec& group = layer.input_spec(0);
  const std::string& inner = layer.attrs().string("output");
  const LayerOutput& parts = output_in(&group, inner);
  if (group_of(group) != group_of(layer.spec())) layer.fail("its group is in another step");
  if (group.type == "beam_search") return search_results_[inner];
  return each_part(parts, [&](Var x) { return leave_groups(x, exits_of(*this, {&group})); });
}

bool NetworkLowering::reads_forward(const LayerSpec& group) const {
  if (!group.attrs.flag("read_forward_if_nested")) return group.attrs.flag("read_forward");
  for (std::size_t i = 0; i < group.inputs.size() && i < group.roles.size(); ++i) {
    if (group.roles[i] != "in_link") continue;
    const LayerOutput& parts = output_in(group_of(group), group.inputs[i]);
    const Var x = parts.value ? parts.value : parts.ids;
    if (x && x.level() == 1) return false;
  }
  return true;
}

LayerOutput NetworkLowering::ordinary(Layer& layer) {
  const LayerSpec& spec = layer.spec();
  Var y = apply_rule(layer);
  LayerOutput parts = layer.extras();
  if (!y) return parts;
  if (!y.has_rows()) return {.rowless = y};
  if (y.kind() == Kind::kIds) {
    parts.ids = y;
    return parts;
  }
  if (!layer.bias_taken() && !spec.bias.empty()) y = y + layer.bias(spec.size);
  if (!layer.activated()) y = layer.activate(y);
  if (spec.drop_rate > 0) {
    const auto rate = static_cast<Real>(spec.drop_rate);
    y = layer.training() ? ops::dropout(y, rate, spec.name) : ops::affine(y, 1 - rate);
  }
  if (spec.error_clipping > 0) y = ops::clip_gradient(y, static_cast<Real>(spec.error_clipping));
  parts.value = y;
  return parts;
}

void NetworkLowering::define(const LayerSpec& layer, LayerOutput parts) {
  const auto watched = gradient_ports_.find(layer.name);
  if (watched != gradient_ports_.end() && parts.value) {
    parts.value = ops::watch_gradient(
        parts.value, [port = watched->second, way = exits_of(*this, way_out(layer.name))](
                         Var gradient) { ops::deliver(leave_groups(gradient, way), port); });
  }
  // Only ops have axes in a description, so a stored one never depends on those of other layers.
  if (layer.op().empty()) parts.value.dims_id = kNone;
  outputs_[layer.name] = parts;
}

void NetworkLowering::define_search_result(const std::string& layer, LayerOutput parts) {
  search_results_[layer] = parts;
}

const LayerOutput& NetworkLowering::output(const std::string& layer) const {
  return output_in(current_ != nullptr ? group_of(*current_) : layer_index_.group(layer), layer);
}

const LayerOutput& NetworkLowering::output_in(const LayerSpec* group,
                                              const std::string& layer) const {
  const auto found = outputs_.find(layer);
  // Every step can read a value without rows.
  if (found == outputs_.end() || (layer_index_.group(layer) != group && !found->second.rowless)) {
    throw ModelError(text(result_.graph->current_title(), " cannot read ", spec(layer).title(),
                          ", which gives no output before it in the same step"));
  }
  return found->second;
}

Var NetworkLowering::parameter(const std::string& name, Index size) {
  const auto declared = parameter_specs_.find(name);
  if (declared == parameter_specs_.end()) {
    throw ModelError(text(graph().current_title(), ": the network has no parameter '", name, "'"));
  }
  const ParameterSpec& spec = *declared->second;
  if (spec.size() != size) {
    throw ModelError(text(graph().current_title(), " needs ", size, " numbers in parameter '", name,
                          "', which is ", spec.rows(), " by ", spec.width()));
  }
  Lowered::Parameter& entry = result_.parameters[name];
  if (entry.value == kNone) {
    const bool learns = request_.gradients && !spec.is_static && !is_frozen(name);
    const int port = learns ? add_port(name) : kNone;
    entry = {ops::learned(graph(), {Kind::kDense, spec.width()}, port).id, spec.rows(),
             spec.width()};
  }
  return graph().var(entry.value);
}

int NetworkLowering::steps_of(Var x) {
  if (!share_steps_ || x.domain() != kBatch) return ops::add_steps(x);
  const auto [place, added] = shared_steps_.try_emplace(x.layout().id);
  if (added) place->second = ops::add_steps(x);
  return place->second;
}

Var NetworkLowering::first_state(const std::string& name, Index width) {
  const auto found = types_.find(name);
  if (found == types_.end()) return {};
  if (found->second != DataType{Kind::kDense, 0, width}) {
    throw DataError(text(graph().current_title(), " needs a state of ", width, " numbers"));
  }
  const Var state = ops::given(graph(), {Kind::kDense, width, 0, kBatch});
  result_.data[name] = state.id;
  return state;
}

void NetworkLowering::set_last_state(const std::string& name, Var state) {
  const int port = add_port();
  ops::deliver(state, port);
  result_.last_state[name] = port;
}

std::vector<const LayerSpec*> NetworkLowering::way_out(const std::string& layer) const {
  std::vector<const LayerSpec*> groups;
  for (const LayerSpec* group = layer_index_.group(layer); group != nullptr;
       group = group_of(*group)) {
    if (group->type == "beam_search") {
      throw ModelError(text(spec(layer).title(), " is inside ", group->title(),
                            "; return it from the step to read it"));
    }
    groups.push_back(group);
  }
  return groups;
}

LayerOutput NetworkLowering::in_batch(const std::string& layer) const {
  const std::vector<const LayerSpec*> way = way_out(layer);
  return each_part(output_in(layer_index_.group(layer), layer),
                   [&](Var x) { return leave_groups(x, exits_of(*this, way)); });
}

int NetworkLowering::add_port(std::string parameter) {
  result_.ports.push_back(std::move(parameter));
  return static_cast<int>(result_.ports.size()) - 1;
}

LayerParts<int> NetworkLowering::deliver(const LayerOutput& parts) {
  const auto port_of = [&](Var x) {
    if (!x) return kNone;
    const int port = add_port();
    ops::deliver(x, port);
    return port;
  };
  return {port_of(parts.value), port_of(parts.ids), port_of(parts.prob)};
}

std::vector<LayerParts<int>> NetworkLowering::deliver_evaluator(const LayerSpec& evaluator) {
  const std::string where = evaluator.where.empty() ? "" : text(" (", evaluator.where, ")");
  graph().set_place(
      graph().add_layer(text(evaluator.type, " evaluator '", evaluator.name, "'", where)), false);
  std::vector<LayerParts<int>> ports;
  std::vector<LayerOutput> inputs;
  for (const std::string& input : evaluator.inputs) {
    if (evaluator.type == "gradient_printer") {
      ports.push_back({request_.gradients ? gradient_ports_.at(input) : kNone, kNone, kNone});
    } else {
      inputs.push_back(in_batch(input));
    }
  }
  for (const LayerOutput& parts : evaluator_inputs(Layer(*this, evaluator), std::move(inputs))) {
    ports.push_back(deliver(parts));
  }
  return ports;
}

Lowered lower(const Description& description, const Request& request, const DataTypes& types,
              bool share_steps) {
  std::set<std::string> sequence_memories;
  while (true) {
    const std::size_t known = sequence_memories.size();
    try {
      Lowered result =
          NetworkLowering(description, request, types, share_steps, sequence_memories).run();
      if (sequence_memories.size() == known) return result;
    } catch (const ModelError&) {
      if (sequence_memories.size() == known) throw;
    }
  }
}

}  // namespace sampan

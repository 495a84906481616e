#include "sampan/capi/machine.h"

#include "sampan/base/thread_pool.h"
#include "sampan/capi/flags.h"
#include "sampan/capi/inputs.h"

namespace sampan::capi {

void Messages::show_all(const RunEffects& effects) {
  for (const std::string& line : effects.log) show(line);
  for (const std::string& warning : effects.warnings) {
    if (warned_.insert(warning).second) show(text("sampan: warning: ", warning));
  }
}

std::vector<Slot> Machine::forward(const std::vector<Slot>& inputs, Mode mode) {
  const Blueprint& blueprint = *model_.blueprint;
  Request request{mode, blueprint.description().outputs};
  std::vector<std::string>& layers = request.outputs;
  layers.insert(layers.end(), blueprint.printers().begin(), blueprint.printers().end());
  layers.insert(layers.end(), watched_.begin(), watched_.end());
  return start(inputs, request, blueprint.description().outputs.size());
}

std::vector<Slot> Machine::forward_layers(const std::vector<Slot>& inputs,
                                          std::vector<std::string> layers) {
  for (const std::string& name : layers) model_.blueprint->layer(name);
  const Request request{Mode::kTest, std::move(layers)};
  return start(inputs, request, request.outputs.size());
}

Slot Machine::layer_output(const std::string& name) {
  model_.blueprint->layer(name);
  if (!latest_) fail(kPD_NULLPTR, "layer '", name, "' has no output yet; run a batch first");
  if (!latest_->results.contains(name)) {
    run(*latest_, {latest_->mode, {name}});
    watched_.insert(name);
  }
  return model_.blueprint->slot_of(name, latest_->results.at(name));
}

std::vector<Slot> Machine::start(const std::vector<Slot>& inputs, const Request& request,
                                 std::size_t count) {
  Latest latest{read_batch(model_.blueprint->inputs(), inputs), request.mode,
                model_.weights->next_key()};
  run(latest, request);
  std::vector<Slot> outputs;
  outputs.reserve(count);
  for (std::size_t i = 0; i < count; ++i) {
    const std::string& name = request.outputs[i];
    outputs.push_back(model_.blueprint->slot_of(name, latest.results.at(name)));
  }
  latest_ = std::move(latest);
  return outputs;
}

void Machine::run(Latest& latest, const Request& request) {
  const FlushDenormals flush;
  const Run done = model_.blueprint->network().forward(
      request, latest.batch, *model_.weights->values(), {.key = latest.key, .poll = deadline()});
  for (std::size_t i = 0; i < request.outputs.size(); ++i) {
    latest.results.emplace(request.outputs[i], done.outputs()[i]);
  }
  messages_.show_all(done.effects());
}

}  // namespace sampan::capi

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

std::vector<Argument> Machine::forward(const std::vector<Argument>& inputs, Mode mode) {
  const ModelDefinition& definition = *model_.definition;
  Request request{mode, definition.description().outputs};
  std::vector<std::string>& layers = request.outputs;
  layers.insert(layers.end(), definition.printers().begin(), definition.printers().end());
  layers.insert(layers.end(), watched_.begin(), watched_.end());
  return start(inputs, request, definition.description().outputs.size());
}

std::vector<Argument> Machine::forward_layers(const std::vector<Argument>& inputs,
                                              std::vector<std::string> layers) {
  for (const std::string& name : layers) model_.definition->layer(name);
  const Request request{Mode::kTest, std::move(layers)};
  return start(inputs, request, request.outputs.size());
}

Argument Machine::layer_output(const std::string& name) {
  model_.definition->layer(name);
  if (!latest_) fail(kPD_NULLPTR, "layer '", name, "' has no output yet; run a batch first");
  if (!latest_->results.contains(name)) {
    run(*latest_, {latest_->mode, {name}});
    watched_.insert(name);
  }
  return model_.definition->slot_of(name, latest_->results.at(name));
}

std::vector<Argument> Machine::start(const std::vector<Argument>& inputs, const Request& request,
                                     std::size_t count) {
  Latest latest{read_batch(model_.definition->inputs(), inputs), request.mode,
                model_.weights->next_key()};
  run(latest, request);
  std::vector<Argument> outputs;
  outputs.reserve(count);
  for (std::size_t i = 0; i < count; ++i) {
    const std::string& name = request.outputs[i];
    outputs.push_back(model_.definition->slot_of(name, latest.results.at(name)));
  }
  latest_ = std::move(latest);
  return outputs;
}

void Machine::run(Latest& latest, const Request& request) {
  const FlushDenormals flush;
  const Run done = model_.definition->network().forward(
      request, latest.batch, *model_.weights->values(), {.key = latest.key, .poll = deadline()});
  for (std::size_t i = 0; i < request.outputs.size(); ++i) {
    latest.results.emplace(request.outputs[i], done.outputs()[i]);
  }
  messages_.show_all(done.effects());
}

}  // namespace sampan::capi

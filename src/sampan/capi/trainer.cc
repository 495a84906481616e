#include "paddle/trainer.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "sampan/capi/flags.h"
#include "sampan/capi/inputs.h"
#include "sampan/capi/machine.h"
#include "sampan/layers/layer_index.h"
#include "sampan/train/trainer.h"
#include "sampan/train/update/settings.h"

namespace sampan::capi {
namespace {

using Entries = std::map<std::string, Attributes::Entry, std::less<>>;

constexpr const char* kLabel = "__label__";
constexpr const char* kCost = "__cost__";

struct Setting {
  std::string_view name;
  std::string_view methods;  // those that read it, each between spaces; empty for all
};

constexpr std::array<Setting, 10> kSettings{
    {{"learning_rate", ""},
     {"momentum", " momentum adagrad decayed_adagrad rmsprop adadelta "},
     {"l2_rate", ""},
     {"weight_decay", " adam adamw "},
     {"gradient_clipping_threshold", ""},
     {"clip_norm", ""},
     {"rho", " decayed_adagrad rmsprop adadelta "},
     {"beta1", " adam adamw adamax "},
     {"beta2", " adam adamw adamax "},
     {"epsilon", " adagrad decayed_adagrad rmsprop adadelta adam adamw "}}};

Attributes::Entry read_setting(std::string_view name, std::string_view value) {
  if (name == "method") return {.strings = {std::string(value)}};
  std::string names = "method";
  for (const Setting& setting : kSettings) {
    names += text(", ", setting.name);
    if (setting.name != name) continue;
    double number = 0;
    const auto [stop, error] = std::from_chars(value.data(), value.data() + value.size(), number);
    const Bounds bounds = setting_bounds(name);
    const bool is_off = number == 0 && name == "clip_norm";  // as None is in Python
    if (error == std::errc() && stop == value.data() + value.size() &&
        (is_off || bounds.contain(number))) {
      return {.numbers = {number}};
    }
    fail(kPD_OUT_OF_RANGE, name, " is '", value, "', but must be ", bounds.accepted);
  }
  fail(kPD_OUT_OF_RANGE, "there is no setting '", name, "'; there are ", names);
}

Attributes read_settings(const char* const* settings, Index count) {
  required(settings, count, "settings");
  Entries entries;
  for (Index i = 0; i < count; ++i) {
    const std::string_view setting = required(settings[i], "a setting");
    const std::string_view name = setting.substr(0, setting.find('='));
    entries[std::string(name)] =
        read_setting(name, setting.substr(std::min(name.size() + 1, setting.size())));
  }
  return {"the optimizer", std::move(entries)};
}

void require_all_read(const Attributes& settings) {
  const std::string method = settings.string("method", "momentum");
  for (const Setting& setting : kSettings) {
    if (setting.methods.empty() || settings.real(setting.name, 0) == 0 ||
        setting.methods.find(text(" ", method, " ")) != std::string_view::npos) {
      continue;
    }
    fail(kPD_OUT_OF_RANGE, "the method ", method, " has no ", setting.name, "; only",
         setting.methods, "take it");
  }
}

// Adds a label, as the last layer but one, and a cost that compares the layer with it.
void add_cost(Description& description, const LayerSpec& layer, std::string_view cost) {
  const bool classes = cost == "cross_entropy";
  if (!classes && cost != "square_error") {
    fail(kPD_OUT_OF_RANGE, "the cost is '", cost,
         "', but must be cross_entropy, square_error or NULL");
  }
  Entries kind{{"kind", {.strings = {classes ? "index" : "dense"}}}};
  description.layers.push_back({.name = kLabel,
                                .type = "data",
                                .size = layer.size,
                                .attrs = {"the label", std::move(kind)}});
  description.layers.push_back({.name = kCost,
                                .type = text(cost, "_cost"),
                                .size = 1,
                                .inputs = {layer.name, kLabel},
                                .roles = {"input", "label"}});
}

std::shared_ptr<const Network> training_network(const ModelDefinition& definition,
                                                const char* layer, const char* cost) {
  Description description = definition.description();
  description.evaluators.clear();
  const LayerSpec& trained = definition.layer(layer != nullptr ? layer : description.outputs[0]);
  if (cost != nullptr) {
    add_cost(description, trained, cost);
    description.objective = {kCost};
  } else if (layer != nullptr || description.objective.empty()) {
    description.objective = {trained.name};
    const LayerIndex sources(description, {.outputs = {trained.name}});
    const auto is_cost = [&](auto* one) {
      return is_cost_type(one->type) && sources.needed(one->name);
    };
    if (layer == nullptr && std::ranges::none_of(description.all_layers(), is_cost)) {
      throw ModelError(text(trained.title(),
                            " depends on no cost layer; give a cost, or name the layer to lower"));
    }
  }
  return std::make_shared<Network>(std::move(description));
}

class Training {
 public:
  static constexpr Tag kTag = Tag::kTrainer;

  Training(const Model& model, const char* layer, const char* cost, const Attributes& settings)
      : definition_(model.definition),
        title_(
            definition_->layer(layer != nullptr ? layer : definition_->output_names()[0]).title()),
        network_(training_network(*definition_, layer, cost)),
        inputs_(definition_->inputs()),
        trainer_(std::make_unique<Trainer>(network_, model.weights->values(),
                                           network_->description().objective, settings, seed())) {
    require_all_read(settings);
    if (cost != nullptr) inputs_.push_back(&network_->description().layers.end()[-2]);
    messages_.show_all({.warnings = trainer_->warnings()});
    trainer_->begin_training();
  }

  double step(const std::vector<Argument>& slots) {
    Batch batch = read_batch(inputs_, slots);
    if (batch.empty() || batch.begin()->second.structure->samples() == 0) {
      throw DataError("the batch has no samples");
    }
    TrainingStep step =
        trainer_->forward(std::move(batch), {.pass = pass_, .batch = batch_, .poll = deadline()});
    trainer_->backward(step);
    if (step.gradients.empty()) {
      throw ModelError(text("training ", title_,
                            " would change no parameter: it depends on none that is not static"));
    }
    trainer_->check(step);
    MetricAccumulator total = trainer_->empty_accumulator();
    messages_.show_all(step.effects);
    trainer_->commit(step, total);
    ++batch_;
    return total.cost_per_sample();
  }

  void end_pass() {
    trainer_->end_pass();
    ++pass_;
    batch_ = 0;
  }

 private:
  std::shared_ptr<const ModelDefinition> definition_;
  std::string title_;
  std::shared_ptr<const Network> network_;
  std::vector<const LayerSpec*> inputs_;
  std::unique_ptr<Trainer> trainer_;
  Messages messages_;
  Index pass_ = 0;
  Index batch_ = 0;
};

}  // namespace
}  // namespace sampan::capi

using namespace sampan;
using namespace sampan::capi;

paddle_error paddle_trainer_create(paddle_trainer* trainer, paddle_gradient_machine machine,
                                   const char* layer, const char* cost, const char* const* settings,
                                   uint64_t count) {
  return guarded([&] {
    required(trainer, "the place for the new trainer");
    const Model& model = unwrap<Machine>(machine).model();
    *trainer = wrap(
        Training(model, layer, cost, read_settings(settings, checked_size(count, "the count"))));
  });
}

paddle_error paddle_trainer_destroy(paddle_trainer trainer) {
  return guarded([&] { destroy<Training>(trainer); });
}

paddle_error paddle_trainer_step(paddle_trainer trainer, paddle_arguments in, double* mean_cost) {
  return guarded([&] {
    const double cost = unwrap<Training>(trainer).step(unwrap<Arguments>(in).slots);
    if (mean_cost != nullptr) *mean_cost = cost;
  });
}

paddle_error paddle_trainer_end_pass(paddle_trainer trainer) {
  return guarded([&] { unwrap<Training>(trainer).end_pass(); });
}

#pragma once

#include <paddle/trainer.h>

#include <string>
#include <vector>

#include "column.h"
#include "error.h"
#include "model.h"

namespace sampan {
inline namespace v1 {

struct TrainerOptions {
  // The layer to train; by default the model's first output.
  std::string layer;
  // "cross_entropy" compares the layer's probabilities with ids, and "square_error" its values with
  // dense rows. Empty if the layer is itself a cost.
  std::string cost = "cross_entropy";
  // The column of a batch that `cost` compares the layer with.
  std::string label = "label";
  // As paddle_trainer_create takes them: "method=adam", "learning_rate=0.01" and so on.
  std::vector<std::string> settings;
};

// Changes a model's values in place. Other threads may go on predicting meanwhile.
class Trainer {
 public:
  explicit Trainer(Model& model, const TrainerOptions& options = {})
      : trainer_(create(model, options)), inputs_(model.inputs()) {
    if (!options.cost.empty()) inputs_.push_back(options.label);
  }

  // One update. Returns the cost per sample before it.
  double step(const Batch& batch) {
    double cost = 0;
    over_c::check(
        paddle_trainer_step(trainer_.get(), over_c::arguments_of(inputs_, batch).get(), &cost));
    return cost;
  }

  // Applies the decay that sparsely updated rows still owe. Call it after each pass over the data.
  void end_pass() { over_c::check(paddle_trainer_end_pass(trainer_.get())); }

 private:
  static over_c::Handle create(const Model& model, const TrainerOptions& options) {
    const auto given = [](const std::string& name) {
      return name.empty() ? nullptr : name.c_str();
    };
    std::vector<const char*> settings;
    settings.reserve(options.settings.size());
    for (const std::string& setting : options.settings) settings.push_back(setting.c_str());
    paddle_trainer trainer = nullptr;
    over_c::check(paddle_trainer_create(&trainer, model.handle(), given(options.layer),
                                        given(options.cost), settings.data(), settings.size()));
    return over_c::own(trainer, paddle_trainer_destroy);
  }

  over_c::Handle trainer_;
  std::vector<std::string> inputs_;
};

}  // namespace v1
}  // namespace sampan

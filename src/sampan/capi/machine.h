#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "sampan/capi/model.h"

namespace sampan::capi {

// Shows what runs print, and each of their warnings once.
class Messages {
 public:
  void show_all(const RunEffects& effects);

 private:
  std::set<std::string> warned_;
};

// A model as one thread runs it.
class Machine {
 public:
  static constexpr Tag kTag = Tag::kMachine;

  explicit Machine(Model model) : model_(std::move(model)) {}

  const Model& model() const { return model_; }

  // Gives the model's outputs.
  std::vector<Argument> forward(const std::vector<Argument>& inputs, Mode mode);
  std::vector<Argument> forward_layers(const std::vector<Argument>& inputs,
                                       std::vector<std::string> layers);
  // What the latest run did not keep is computed again, and kept by later runs.
  Argument layer_output(const std::string& name);

 private:
  struct Latest {
    Batch batch;
    Mode mode;
    RandomKey key;
    std::map<std::string, LayerResult> results;
  };

  // Gives the first `count` of the layers.
  std::vector<Argument> start(const std::vector<Argument>& inputs, const Request& request,
                              std::size_t count);
  void run(Latest& latest, const Request& request);

  Model model_;
  std::optional<Latest> latest_;
  std::set<std::string> watched_;
  Messages messages_;
};

}  // namespace sampan::capi

#pragma once

#include <map>
#include <set>
#include <string>

#include "sampan/layers/layer.h"
#include "sampan/layers/layer_index.h"
#include "sampan/layers/lower.h"

namespace sampan {

// One attempt to lower a request.
class NetworkLowering final : public Lowering {
 public:
  // `sequence_memories` names memories that hold sequences though their first value is a row. An
  // attempt that finds another adds it, and is void.
  NetworkLowering(const Description& description, const Request& request, const DataTypes& types,
                  bool share_steps, std::set<std::string>& sequence_memories);

  Lowered run() &&;

  Graph& graph() override { return *result_.graph; }
  Mode mode() const override { return searches_ > 0 ? Mode::kTest : request_.mode; }
  const LayerSpec& spec(const std::string& layer) const override {
    return layer_index_.spec(layer);
  }
  // Refuses a layer that is not yet made, or is in another step.
  const LayerOutput& output(const std::string& layer) const override;
  Var parameter(const std::string& name, Index size) override;
  bool is_frozen(const std::string& parameter) const override {
    return request_.frozen.contains(parameter);
  }
  int steps_of(Var x) override;
  bool carries_state() const override { return request_.carries_state; }
  Var first_state(const std::string& name, Index width) override;
  void set_last_state(const std::string& name, Var state) override;

  // For lowering groups.
  bool needed(const std::string& layer) const { return layer_index_.needed(layer); }
  std::set<std::string>& sequence_memories() { return sequence_memories_; }
  // Makes it the layer that new nodes and errors belong to.
  void enter(const LayerSpec& layer);
  void lower_layer(const LayerSpec& layer);
  void define(const LayerSpec& layer, LayerOutput parts);
  // A layer that is made already, directly inside `group`, or at the top if that is null.
  const LayerOutput& output_in(const LayerSpec* group, const std::string& layer) const;
  const LayerSpec* group_of(const LayerSpec& layer) const { return layer_index_.group(layer.name); }
  // Whether a reversed group takes its steps from first to last. Sampan 0.1 stored nested groups
  // so, and their weights were trained that way.
  bool reads_forward(const LayerSpec& group) const;
  void count_search(int change) { searches_ += change; }
  // What a search returns for one of its step's outputs.
  void define_search_result(const std::string& layer, LayerOutput parts);

 private:
  LayerOutput data(const Layer& layer);
  LayerOutput group_output(const Layer& layer);
  LayerOutput ordinary(Layer& layer);
  // The groups around the layer, innermost first.
  std::vector<const LayerSpec*> way_out(const std::string& layer) const;
  LayerOutput in_batch(const std::string& layer) const;
  int add_port(std::string parameter = {});
  LayerParts<int> deliver(const LayerOutput& parts);
  std::vector<LayerParts<int>> deliver_evaluator(const LayerSpec& evaluator);

  const Description& description_;
  const Request& request_;
  const DataTypes& types_;
  bool share_steps_;
  std::set<std::string>& sequence_memories_;
  LayerIndex layer_index_;
  Lowered result_;

  std::map<std::string, const ParameterSpec*> parameter_specs_;
  std::map<std::string, LayerOutput> outputs_;
  std::map<std::string, LayerOutput> search_results_;
  std::map<std::string, int> gradient_ports_;  // of the layers that a gradient_printer reads
  std::map<int, int> shared_steps_;            // domains, by layout
  const LayerSpec* current_ = nullptr;         // null for evaluators, which may read any layer
  int searches_ = 0;
};

// Applies `change` to each part that is there.
template <class Function>
LayerOutput each_part(LayerOutput parts, const Function& change) {
  for (Var* part : {&parts.value, &parts.ids, &parts.prob, &parts.state}) {
    if (*part) *part = change(*part);
  }
  return parts;
}

void lower_recurrent_group(NetworkLowering& lowering, const LayerSpec& group);
void lower_beam_search(NetworkLowering& lowering, const LayerSpec& group);

}  // namespace sampan

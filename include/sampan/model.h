#pragma once

#include <paddle/gradient_machine.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "column.h"
#include "error.h"

namespace sampan {
inline namespace v1 {

// One result of a beam search.
struct Hypothesis {
  std::vector<int> ids;  // with the end mark, if it was reached
  paddle_real score = 0;
};

// A network with its values. Many threads may use one at once. Copies share the values.
class Model {
 public:
  // A file that Python's `Model.save` wrote, or a merged model.
  static Model load(const std::string& path) {
    paddle_gradient_machine machine = nullptr;
    over_c::check(paddle_gradient_machine_create_from_file(&machine, path.c_str()));
    return Model(machine);
  }

  static Model from_bytes(std::string_view bytes) {
    paddle_gradient_machine machine = nullptr;
    over_c::check(paddle_gradient_machine_create_for_inference_with_parameters(
        &machine, bytes.data(), bytes.size()));
    return Model(machine);
  }

  // A copy in which the weights of matrix products are "float32", "bfloat16" or "int8".
  Model with_precision(const std::string& precision) const {
    paddle_gradient_machine machine = nullptr;
    over_c::check(
        paddle_gradient_machine_create_with_precision(handle(), precision.c_str(), &machine));
    return Model(machine);
  }

  // Writes the current values, with the description and the metadata, atomically.
  void save(const std::string& path) const {
    over_c::check(paddle_gradient_machine_save(handle(), path.c_str()));
  }

  const std::vector<std::string>& inputs() const { return inputs_; }
  const std::vector<std::string>& outputs() const { return outputs_; }

  // JSON.
  std::string metadata() const {
    const char* json = nullptr;
    over_c::check(paddle_gradient_machine_get_metadata(handle(), &json));
    return json;
  }

  // A column for each output.
  std::vector<Column> predict(const Batch& batch) const { return predict(batch, outputs_); }

  // A column for each of these layers, which may be hidden ones.
  std::vector<Column> predict(const Batch& batch, const std::vector<std::string>& layers) const {
    const over_c::Handle results = run(batch, layers);
    std::vector<Column> columns;
    columns.reserve(layers.size());
    for (std::size_t slot = 0; slot < layers.size(); ++slot) {
      columns.push_back(over_c::read_slot(results.get(), slot, paddle_arguments_get_value));
    }
    return columns;
  }

  // For a model whose first output is a beam search: each sample's results, best first.
  std::vector<std::vector<Hypothesis>> generate(const Batch& batch) const {
    const Column found =
        over_c::read_slot(run(batch, {outputs_.at(0)}).get(), 0, paddle_arguments_get_prob);
    if (found.starts.empty() || found.width == 0 ||
        found.values.size() != found.width * (found.starts.size() - 1)) {
      throw Error(kPD_NOT_SUPPORTED,
                  "generate: '" + outputs_[0] + "' is no beam search; use predict");
    }
    std::vector<std::vector<Hypothesis>> samples(found.starts.size() - 1);
    // Where a sample may have several results, each is its length, its ids and -1.
    const int marks = found.width > 1 ? 1 : 0;
    for (std::size_t sample = 0; sample < samples.size(); ++sample) {
      const int end = found.starts[sample + 1];
      for (int at = found.starts[sample]; at < end;) {
        const int length = marks == 1 ? found.ids[at] : end - at;
        const auto first = found.ids.begin() + at + marks;
        samples[sample].push_back({std::vector<int>(first, first + length),
                                   found.values[(sample * found.width) + samples[sample].size()]});
        at += length + (2 * marks);
      }
    }
    return samples;
  }

  // For the C functions. The model owns it.
  paddle_gradient_machine handle() const { return machine_.get(); }

 private:
  explicit Model(paddle_gradient_machine machine)
      : machine_(machine, paddle_gradient_machine_destroy),
        inputs_(names(paddle_gradient_machine_get_input_names)),
        outputs_(names(paddle_gradient_machine_get_output_names)) {}

  std::vector<std::string> names(paddle_error (*get)(void*, const char* const**, uint64_t*)) const {
    const char* const* first = nullptr;
    uint64_t count = 0;
    over_c::check(get(handle(), &first, &count));
    return std::vector<std::string>(first, first + count);
  }

  // On a machine of its own, which costs no more than a few pointers.
  over_c::Handle run(const Batch& batch, const std::vector<std::string>& layers) const {
    paddle_gradient_machine shared = nullptr;
    over_c::check(paddle_gradient_machine_create_shared_param(handle(), nullptr, 0, &shared));
    const over_c::Handle machine = over_c::own(shared, paddle_gradient_machine_destroy);
    std::vector<const char*> wanted;
    wanted.reserve(layers.size());
    for (const std::string& layer : layers) wanted.push_back(layer.c_str());
    over_c::Handle results = over_c::new_arguments();
    over_c::check(
        paddle_gradient_machine_forward_layers(shared, over_c::arguments_of(inputs_, batch).get(),
                                               wanted.data(), wanted.size(), results.get()));
    return results;
  }

  std::shared_ptr<void> machine_;
  std::vector<std::string> inputs_;
  std::vector<std::string> outputs_;
};

}  // namespace v1
}  // namespace sampan

#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "sampan/capi/argument.h"
#include "sampan/runtime/network.h"

namespace sampan::capi {

// A checked description with its compiled programs. Immutable, and shared between threads.
class ModelDefinition {
 public:
  // Throws FormatError.
  ModelDefinition(std::string json, std::string metadata);

  const std::string& json() const { return json_; }
  const std::string& metadata() const { return metadata_; }
  const Network& network() const { return network_; }
  const Description& description() const { return network_.description(); }

  const std::vector<const LayerSpec*>& inputs() const { return inputs_; }
  const std::vector<const char*>& input_names() const { return input_names_; }
  const std::vector<const char*>& output_names() const { return output_names_; }
  // Nothing reads a printer, so it runs only if it is asked for.
  const std::vector<std::string>& printers() const { return printers_; }

  // By full name; a Failure if there is none.
  const LayerSpec& layer(const std::string& name) const;
  // The result of that layer, as a C program gets it.
  Argument slot_of(const std::string& name, const LayerResult& result) const;

 private:
  std::string json_;
  std::string metadata_;
  Network network_;
  std::vector<const LayerSpec*> inputs_;
  std::vector<const char*> input_names_;
  std::vector<const char*> output_names_;
  std::vector<std::string> printers_;
};

// The values that machines and trainers share.
class Weights {
 public:
  // Without values yet.
  explicit Weights(const Description& description);
  explicit Weights(std::shared_ptr<ParameterSet> values) : set_(std::move(values)), filled_(true) {}

  // A Failure if none were loaded or drawn.
  const std::shared_ptr<ParameterSet>& values() const;
  // A Failure unless each of the description's parameters is here, with its size.
  void check_covers(const Description& description) const;

  // Both change every parameter or none.
  void load(const std::string& folder);
  void randomize();

  // The random numbers of the next run.
  RandomKey next_key();

 private:
  void replace(FunctionRef<Array<Real>(const ParameterSpec&)> make);

  std::shared_ptr<ParameterSet> set_;
  std::atomic<bool> filled_;
  std::atomic<std::uint64_t> draws_ = 0;
  std::atomic<std::uint64_t> runs_ = 0;
};

// A network with its values. Copies share both.
struct Model {
  std::shared_ptr<const ModelDefinition> definition;
  std::shared_ptr<Weights> weights;

  static Model from_description(std::string_view json);
  // A Model file or a merged model.
  static Model from_bytes(std::string_view bytes);
  static Model from_file(const std::string& path);
  // Another network on these values.
  Model with_description(std::string_view json) const;
  // This network on a copy of the values.
  Model with_precision(std::string_view name) const;

  void save(const std::string& path) const;
};

}  // namespace sampan::capi

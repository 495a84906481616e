#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sampan/base/function_ref.h"
#include "sampan/graph/context.h"
#include "sampan/layers/description.h"
#include "sampan/layers/request.h"
#include "sampan/passes/options.h"
#include "sampan/runtime/parameters.h"

namespace sampan {

// Data layers' values by name, each with a structure. Kinds and levels are learned from these.
using Batch = std::map<std::string, Value>;
using LayerResult = LayerParts<std::optional<Value>>;

class Run;

// A description with its programs, compiled on first use for each request and set of input types.
// It holds no values, and serves many threads at once.
class Network {
 public:
  explicit Network(Description description, PassOptions passes = PassOptions::from_environment());
  ~Network();

  const Description& description() const;

  // Changes nothing outside the run. Throws ModelError if a parameter is missing or has another
  // size, or the layers do not fit the data's kinds and levels; DataError for a bad sample.
  Run forward(const Request& request, const Batch& batch, const ParameterSet& parameters,
              RunOptions options) const;

  // Replays a run op by op, backward too if the request has gradients, and says what was first not
  // finite, such as "the output of fc layer 'x' (train.py:3)"; or nothing.
  std::optional<std::string> find_non_finite(const Request& request, const Batch& batch,
                                             const ParameterSet& parameters,
                                             RunOptions options) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

// One forward pass, and the backward pass that may follow it. It may outlive its network.
class Run {
 public:
  Run(Run&&) noexcept;
  Run& operator=(Run&&) noexcept;
  ~Run();

  // In the order of Request::outputs. If a backward pass is to follow on GPUs, this and the next
  // wait for them only when they are called, so that a step that calls them last waits once.
  const std::vector<LayerResult>& outputs() const;
  // For each of the description's evaluators, what it reads: its inputs in order, but see
  // layers/evaluators.cc. Those of a gradient_printer are filled in by backward().
  const std::vector<std::vector<LayerResult>>& evaluator_inputs() const;
  const RunEffects& effects() const;
  // With Request::carries_state: what to add to the next batch, which must have as many samples,
  // for its sequences to go on from this one's. No gradient crosses the join.
  Batch last_state() const;

  // On GPUs, outputs are on the host, but a gradient or a statistic may be on the first GPU.
  // Reports each gradient as it is finished: dense with the parameter's number of elements, or a
  // row set. Static parameters, and those that no cost depends on, are not reported. Callable once;
  // afterwards the run no longer holds any parameter.
  void backward(FunctionRef<void(const std::string& parameter, const Value& gradient)> report);
  // After that: the norm of the gradients that lie on a GPU, and the largest magnitude in them and
  // in the statistics there. Nothing on the CPU.
  const std::optional<Magnitudes>& magnitudes() const;

 private:
  friend class Network;
  struct State;
  explicit Run(std::unique_ptr<State> state);
  std::unique_ptr<State> state_;
};

}  // namespace sampan

// The parts of a training step as separate objects, for programs that write their own loop.

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>

#include <cmath>

#include "sampan/base/thread_pool.h"
#include "sampan/bindings/common.h"
#include "sampan/graph/transfer.h"
#include "sampan/train/trainer.h"

namespace sampan::python {
namespace {

using NamedGradients = std::vector<std::pair<std::string, Value>>;

// An optimizer of one parameter, so that each can be updated, or left alone, at its own time.
struct ParameterOptimizer {
  std::string name;
  std::shared_ptr<ParameterSet> parameters;
  Optimizer optimizer;
};

void require_finite(const Value& value, const char* what, const std::string& parameter) {
  if (std::isfinite(largest_magnitude(value))) return;
  throw NumericError(text("the ", what, " '", parameter, "' is not finite. Look for NaN or huge ",
                          "numbers in the data, or try a lower learning rate."));
}

NamedGradients gradients_of(Run& run) {
  NamedGradients gradients;
  run.backward([&](const std::string& parameter, const Value& gradient) {
    require_finite(gradient, "gradient of parameter", parameter);
    gradients.emplace_back(parameter, moved_to(nullptr, gradient));
  });
  return gradients;
}

void move_statistics(const Run& run, ParameterSet& parameters) {
  const FlushDenormals flush;
  for (const StatisticUpdate& update : run.effects().statistics) {
    expect(update.observed.size() == parameters.spec(update.parameter).size(),
           "a statistic has the size of its parameter");
    require_finite(update.observed, "statistic", update.parameter);
    const DeviceScope scope(gpu_of(update.observed.reals));
    parameters.reserve_write(update.parameter);
  }
  for (const StatisticUpdate& update : run.effects().statistics) apply(update, parameters);
}

void bind_run(nb::module_& module) {
  nb::class_<Request>(module, "Request")
      .def(
          "__init__",
          [](Request* self, Names outputs, bool training, bool evaluators, bool gradients,
             bool carries_state, Names costs) {
            new (self) Request{training ? Mode::kTrain : Mode::kTest,
                               std::move(outputs),
                               evaluators,
                               gradients,
                               carries_state,
                               std::move(costs)};
          },
          nb::arg("outputs"), nb::arg("training") = false, nb::arg("evaluators") = false,
          nb::arg("gradients") = false, nb::arg("carries_state") = false,
          nb::arg("costs") = Names());

  nb::class_<Run>(module, "Run")
      .def_static(
          "forward",
          [](const Network& network, const Request& request, const FedBatch& batch,
             const ParameterSet& parameters, std::uint64_t seed, std::uint64_t call) {
            const FlushDenormals flush;
            return network.forward(
                request, batch.values, parameters,
                {.key = RandomKey(seed).child("by hand").child(call), .poll = WithoutGil::poll});
          },
          Unlocked())
      .def("outputs", [](const Run& run) { return run.outputs(); })
      .def("last_state", &Run::last_state)
      .def("messages",
           [](const Run& run) { return std::pair(run.effects().log, run.effects().warnings); })
      .def("backward", &gradients_of, Unlocked(), "The gradients in the order of their finishing.")
      .def("move_statistics", &move_statistics, Unlocked())
      .def_static(
          "empty_accumulator",
          [](std::shared_ptr<Network> network) { return MetricAccumulator(std::move(network)); })
      .def(
          "evaluate",
          [](const Run& run, std::shared_ptr<Network> network, Index samples,
             MetricAccumulator& total) {
            expect(run.evaluator_inputs().size() == network->description().evaluators.size(),
                   "the run computed what the evaluators read");
            MetricAccumulator accumulator(
                std::move(network));  // so that a refused batch leaves no counts
            Names log;
            accumulator.add(0, samples, run, log);
            total.merge(accumulator);
            return log;
          },
          Unlocked(), "Adds the batch to an accumulator, and returns the lines to log.");
}

void bind_parameter_optimizer(nb::module_& module) {
  using One = ParameterOptimizer;
  nb::class_<One>(module, "ParameterOptimizer")
      .def("__init__",
           [](One* self, std::shared_ptr<ParameterSet> parameters, const std::string& name,
              const Settings& settings) {
             const ParameterSpec spec = parameters->spec(name);
             new (self) One{name, std::move(parameters), {to_attributes(settings), {spec}}};
           })
      .def("warnings", [](const One& one) { return one.optimizer.warnings(); })
      .def("begin_training", [](One& one) { one.optimizer.begin_training(*one.parameters); })
      .def("set_rate", [](One& one, double rate) { one.optimizer.set_rate(rate); })
      .def(
          "step",
          [](One& one, const std::optional<Value>& gradient, Index samples) {
            const FlushDenormals flush;
            Gradients gradients;
            if (gradient) gradients.emplace(one.name, *gradient);
            one.optimizer.check(*one.parameters, gradients, samples);
            one.optimizer.commit(*one.parameters, gradients, samples);
          },
          nb::arg("gradient").none(), nb::arg("samples"))
      .def("catch_up", [](One& one) { one.optimizer.catch_up(*one.parameters); })
      .def("end_pass", [](One& one) { one.optimizer.end_pass(*one.parameters); })
      .def(
          "averaged",
          [](const One& one) {
            Value value = Value::matrix(1, one.parameters->spec(one.name).size());
            value.reals = one.optimizer.saved_part(*one.parameters, one.name, {0, value.size()});
            return value;
          },
          "The average after catch_up, or else the value itself.");
}

}  // namespace

void bind_manual_training(nb::module_& module) {
  bind_run(module);
  bind_parameter_optimizer(module);
}

}  // namespace sampan::python

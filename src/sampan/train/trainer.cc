#include "sampan/train/trainer.h"

#include <cmath>
#include <numeric>

#include "sampan/backend/update.h"
#include "sampan/base/error.h"
#include "sampan/base/thread_pool.h"
#include "sampan/graph/transfer.h"
#include "sampan/runtime/placement.h"

namespace sampan {
namespace {

using Lock = std::lock_guard<std::mutex>;

Index samples_of(const Batch& batch) { return batch.begin()->second.structure->samples(); }

void append_from(const std::vector<std::string>& lines, std::size_t first,
                 std::vector<std::string>& target) {
  target.insert(target.end(), lines.begin() + static_cast<Index>(first), lines.end());
}

NumericError refusal(const TrainingStep& step, const std::string& sentences) {
  return NumericError(text(step.place, ": ", sentences,
                           "The parameters are as before this batch. Look for NaN or huge numbers "
                           "in the data, or try a lower learning rate or gradient clipping."));
}

}  // namespace

void apply(const StatisticUpdate& update, ParameterSet& parameters) {
  const DeviceScope scope(gpu_of(update.observed.reals));
  parameters.update(update.parameter, [&](Real* moving) {
    active_backend().update->move_average(moving, update.observed.reals.data(),
                                          update.observed.size(), update.fraction);
  });
}

Trainer::Trainer(std::shared_ptr<const Network> network, std::shared_ptr<ParameterSet> parameters,
                 std::vector<std::string> costs, const Attributes& optimizer_settings,
                 std::uint64_t seed)
    : network_(std::move(network)),
      parameters_(std::move(parameters)),
      costs_(std::move(costs)),
      key_(seed),
      optimizer_(optimizer_settings, network_->description().parameters) {
  empty_accumulator();  // refuses a bad evaluator now rather than at the first batch
  if (devices_ == nullptr) return;
  const HostLayers host =
      devices_->places_layers ? HostLayers::of(network_->description()) : HostLayers();
  optimizer_.place([&](const std::string& name) {
    return host.parameters.contains(name) ? nullptr : devices_->gpus.front();
  });
}

void Trainer::carry_state() {
  const Lock lock(mutex_);
  carries_state_ = true;
}

void Trainer::accumulate(Index batches) {
  const Lock lock(mutex_);
  accumulate_ = batches;
}

Index Trainer::accumulated() const {
  const Lock lock(mutex_);
  return accumulated_.batches;
}

void Trainer::freeze(std::set<std::string> names) {
  const Lock lock(mutex_);
  optimizer_.freeze(*parameters_, names);
  frozen_ = std::move(names);
}

void Trainer::begin_training() {
  const Lock lock(mutex_);
  training_state_.clear();
  optimizer_.begin_training(*parameters_);
}

Index Trainer::batches() const {
  const Lock lock(mutex_);
  return optimizer_.batches();
}

Index Trainer::commits() const {
  const Lock lock(mutex_);
  return commits_;
}

void Trainer::set_rate(double rate) {
  const Lock lock(mutex_);
  optimizer_.set_rate(rate);
}

void Trainer::end_pass() {
  const FlushDenormals flush;
  const Lock lock(mutex_);
  optimizer_.end_pass(*parameters_);
  training_state_.clear();
}

void Trainer::catch_up() {
  const FlushDenormals flush;
  const Lock lock(mutex_);
  optimizer_.catch_up(*parameters_);
}

Array<Real> Trainer::saved_part(const std::string& name, Range elements) const {
  const Lock lock(mutex_);
  return optimizer_.saved_part(*parameters_, name, elements);
}

TrainingStep Trainer::forward(Batch batch, StepOptions options) const {
  if (batch.empty()) throw ModelError("the cost depends on no data layer");
  const bool training = options.mode == Mode::kTrain;
  TrainingStep step{.batch = std::move(batch), .accumulator = empty_accumulator()};
  step.request = {options.mode, costs_, /*evaluators=*/true, /*gradients=*/training};
  if (training) step.request.costs = costs_;
  append_from(options.other_outputs, 0, step.request.outputs);
  step.options.devices = devices_;
  step.options.poll = std::move(options.poll);
  if (training) {
    step.place = text("pass ", options.pass, ", batch ", options.batch);
    const Lock lock(mutex_);
    step.request.frozen = frozen_;
    step.options.key = key_.child("train").child(commits_);
    if (options.rank != 0) step.options.key = step.options.key.child("rank").child(options.rank);
  } else {
    step.place = text("test batch ", options.batch);
    const Lock lock(mutex_);
    step.options.key = key_.child("test").child(options.batch);
  }
  add_carried_state(step, options.batch == 0);

  const FlushDenormals flush;
  try {
    step.run = network_->forward(step.request, step.batch, *parameters_, step.options);
  } catch (const NumericError& error) {
    throw refusal(step, text(error.what(), ". "));
  }
  step.effects = step.run->effects();
  return step;
}

void Trainer::add_carried_state(TrainingStep& step, bool afresh) const {
  const Lock lock(mutex_);
  step.request.carries_state = carries_state_;
  const Batch& state = step.request.gradients ? training_state_ : test_state_;
  if (afresh || state.empty()) return;
  if (samples_of(state) != samples_of(step.batch)) {
    throw DataError(text(step.place, " has ", samples_of(step.batch), " sequences, but with ",
                         "prev_batch_state each goes on from one of the ", samples_of(state),
                         " of the batch before; give a whole number of batches"));
  }
  step.batch.insert(state.begin(), state.end());
}

TrainingStep Trainer::idle_step(Index pass, Index batch) const {
  return {.place = text("pass ", pass, ", batch ", batch),
          .accumulator = empty_accumulator(),
          .phase = TrainingStep::Phase::kEvaluated};
}

void Trainer::backward(TrainingStep& step, const GradientReport& report) const {
  expect(step.request.gradients, "only a training step has a backward pass");
  finish_run(step, report);
}

void Trainer::evaluate(TrainingStep& step, MetricAccumulator& total) const {
  expect(!step.request.gradients, "a training step ends with a commit");
  finish_run(step, nullptr);
  total.merge(step.accumulator);
  const Lock lock(mutex_);
  test_state_ = std::move(step.last_state);
  step.phase = TrainingStep::Phase::kFinished;
}

void Trainer::finish_run(TrainingStep& step, const GradientReport& report) const {
  expect(step.run.has_value(), "a step is evaluated once");
  // The run holds the parameters, and a write would copy them while it lives: it ends here,
  // whatever happens.
  Run run = std::move(*step.run);
  step.run.reset();

  const FlushDenormals flush;
  double cost = 0;
  const auto take_outputs = [&] {
    step.kept_outputs = run.outputs();
    step.last_state = run.last_state();
    cost = total_cost(step);
    if (!std::isfinite(cost))
      refuse(step, std::isnan(cost) ? "the cost is NaN" : "the cost is infinite");
  };
  // A look at the cost makes a GPU wait. But a bad batch's gradients must not be sent anywhere.
  const bool cost_comes_last = step.request.gradients && devices_ != nullptr && !report;
  if (!cost_comes_last) take_outputs();
  if (step.request.gradients) {
    const std::size_t lines = run.effects().log.size();
    const std::size_t warnings = run.effects().warnings.size();
    run.backward([&](const std::string& parameter, const Value& gradient) {
      step.gradients.emplace(parameter, gradient);
      if (report) report(parameter, moved_to(nullptr, gradient));
    });
    append_from(run.effects().log, lines, step.effects.log);
    append_from(run.effects().warnings, warnings, step.effects.warnings);
    step.magnitudes = run.magnitudes();
  }
  if (cost_comes_last) take_outputs();
  step.accumulator.add(cost, samples_of(step.batch), run, step.effects.log);
  step.samples = step.accumulator.samples();
  step.phase = TrainingStep::Phase::kEvaluated;
}

void Trainer::check_statistics(TrainingStep& step) {
  expect(step.phase == TrainingStep::Phase::kEvaluated, "a check follows a backward pass");
  const FlushDenormals flush;
  const JoinedLaunches joined(devices_ != nullptr ? devices_->gpus.front() : nullptr);
  joined.promise(Joining::kUpdates);
  for (const StatisticUpdate& update : step.effects.statistics) {
    expect(update.observed.size() == parameters_->spec(update.parameter).size(),
           "a statistic has the size of its parameter");
    const DeviceScope scope(gpu_of(update.observed.reals));
    const bool known_finite =
        active_gpu() != nullptr && step.magnitudes && std::isfinite(step.magnitudes->largest);
    if (!known_finite && !std::isfinite(largest_magnitude(update.observed))) {
      refuse(step, text("the statistic '", update.parameter, "' is not finite"));
    }
    parameters_->reserve_write(update.parameter);
  }
}

void Trainer::check(TrainingStep& step) {
  check_statistics(step);
  const FlushDenormals flush;
  try {
    const Lock lock(mutex_);
    // The sum is checked after every batch, so that none can spoil it for those that follow.
    accumulated_.add_to(step.gradients, network_->description().parameters);
    step.samples += accumulated_.samples;
    if (accumulated_.batches > 0) step.magnitudes.reset();
    optimizer_.check(*parameters_, step.gradients, step.samples, step.magnitudes);
  } catch (const NumericError& error) {
    refuse(step, error.what());
  }
  step.phase = TrainingStep::Phase::kChecked;
}

void Trainer::commit(TrainingStep& step, MetricAccumulator& total) {
  expect(step.phase == TrainingStep::Phase::kChecked, "a commit follows a check");
  const FlushDenormals flush;
  const Lock lock(mutex_);
  total.merge(step.accumulator);  // first, since an evaluator's counts may grow
  if (accumulated_.batches + 1 < accumulate_ && !step.batch.empty()) {
    accumulated_ = {std::move(step.gradients), step.samples, accumulated_.batches + 1};
  } else {
    optimizer_.commit(*parameters_, step.gradients, step.samples);
    accumulated_ = {};
  }
  close(step);
}

void Trainer::commit_statistics(TrainingStep& step, MetricAccumulator& total) {
  expect(step.phase == TrainingStep::Phase::kEvaluated, "a commit follows a backward pass");
  const FlushDenormals flush;
  const Lock lock(mutex_);
  total.merge(step.accumulator);
  close(step);
}

void Trainer::close(TrainingStep& step) {
  const JoinedLaunches joined(devices_ != nullptr ? devices_->gpus.front() : nullptr);
  joined.promise(Joining::kUpdates);
  for (const StatisticUpdate& update : step.effects.statistics) apply(update, *parameters_);
  ++commits_;
  if (!step.batch.empty()) training_state_ = std::move(step.last_state);
  step.gradients.clear();
  step.phase = TrainingStep::Phase::kFinished;
}

std::vector<LayerResult> Trainer::replay(const TrainingStep& step, std::vector<std::string> outputs,
                                         const ParameterSet& values) const {
  const FlushDenormals flush;
  const Request request{.mode = step.request.mode,
                        .outputs = std::move(outputs),
                        .carries_state = step.request.carries_state,
                        .frozen = step.request.frozen};
  return network_->forward(request, step.batch, values, step.options).outputs();
}

double Trainer::total_cost(const TrainingStep& step) const {
  double total = 0;
  for (std::size_t i = 0; i < costs_.size(); ++i) {
    const std::optional<Value>& value = step.outputs()[i].value;
    if (!value || value->kind == Kind::kIds) {
      throw ModelError(text("layer '", costs_[i], "' was given as a cost, but has no real values; ",
                            "use a cost layer, and pass this one in extra_layers"));
    }
    const Value dense = to_dense(*value);
    total = std::accumulate(dense.reals.data(), dense.reals.data() + dense.size(), total);
  }
  return total;
}

void Trainer::refuse(const TrainingStep& step, const std::string& problem) const {
  const std::optional<std::string> first =
      step.batch.empty()
          ? std::nullopt
          : network_->find_non_finite(step.request, step.batch, *parameters_, step.options);
  throw refusal(step,
                text(problem, ". ",
                     first ? text("The first thing that was not finite is ", *first, ". ") : ""));
}

}  // namespace sampan

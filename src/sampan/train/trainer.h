#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "sampan/runtime/network.h"
#include "sampan/train/gradient_sum.h"
#include "sampan/train/metric_accumulator.h"
#include "sampan/train/optimizer.h"

namespace sampan {

struct ModelFile;

// What the caller decides for one batch.
struct StepOptions {
  Mode mode = Mode::kTrain;
  Index pass = 0;  // the pass and the batch, for messages
  Index batch = 0;
  // Layers to compute besides the costs. A cost layer among them trains, but is not reported.
  std::vector<std::string> other_outputs;
  std::function<void()> poll;  // see RunOptions
  Index rank = 0;  // among the trainers of a job, so that each draws its own random numbers
};

// One batch on its way through the phases of a Trainer. Dropping it at any point before the commit
// leaves no trace.
struct TrainingStep {
  enum class Phase : char { kForward, kEvaluated, kChecked, kFinished };

  // Fixed by the forward pass.
  std::string place;
  Batch batch;
  Request request;
  RunOptions options;
  // In the order of request.outputs.
  const std::vector<LayerResult>& outputs() const { return run ? run->outputs() : kept_outputs; }

  MetricAccumulator accumulator;
  Phase phase = Phase::kForward;
  std::optional<Run> run;                 // held only until the batch is evaluated
  std::vector<LayerResult> kept_outputs;  // from then on
  std::optional<Magnitudes> magnitudes;   // the run's, until the gradients are replaced
  Gradients gradients;                    // from the backward pass until the commit
  Index samples = 0;                      // those that the gradients are summed over
  Batch last_state;                       // see Trainer::carry_state
  RunEffects effects;  // the caller empties the log and the warnings as it shows them
};

// Moves a moving statistic by what a batch showed.
void apply(const StatisticUpdate& update, ParameterSet& parameters);

using GradientReport = std::function<void(const std::string& parameter, const Value& gradient)>;

// Trains a set of parameters on a network. A training step is forward, backward, check and commit,
// of which only the last writes. A test step is forward and evaluate. Between phases the caller may
// run other steps, and read or set parameters. Members may be called from several threads, each
// with its own Step and MetricAccumulator.
class Trainer {
 public:
  // `parameters` must hold those of the network. The objective is the sum of the values of the
  // layers named in `costs`.
  Trainer(std::shared_ptr<const Network> network, std::shared_ptr<ParameterSet> parameters,
          std::vector<std::string> costs, const Attributes& optimizer_settings, std::uint64_t seed);

  std::vector<std::string> warnings() const { return optimizer_.warnings(); }
  MetricAccumulator empty_accumulator() const { return MetricAccumulator(network_); }

  // From now on, sequence i of a batch goes on from sequence i of the last finished batch of its
  // mode (see Request::carries_state), and another number of sequences is a DataError. Batch 0
  // of a pass or a test starts afresh. Checkpoints do not hold the state.
  void carry_state();

  // From now on only every nth commit updates, with the summed gradients since the last update.
  // The commit of an idle step updates at once.
  void accumulate(Index batches);
  // The batches that wait for an update.
  Index accumulated() const;
  // From now on exactly these parameters and moving statistics are frozen: see Request::frozen.
  void freeze(std::set<std::string> names);

  // See Optimizer for these.
  void begin_training();
  Index batches() const;
  void set_rate(double rate);
  void end_pass();
  void catch_up();
  Array<Real> saved_part(const std::string& name, Range elements) const;

  // The updates made so far, in all calls of train.
  Index commits() const;
  // Writes a checkpoint: `file`'s description, metadata and `training`, with the values, the
  // optimizer's state, what keys the random numbers, and the counts of the pass so far.
  void save(ModelFile file, MetricAccumulator& pass, const std::string& path) const;
  // Takes over a checkpoint's arrays and returns the counts of its pass; the next step goes on from
  // there, with no begin_training. Throws ModelError or FormatError, and then changes nothing.
  // With `grow`, a table may have more rows than were saved, and those keep their values.
  MetricAccumulator restore(const ModelFile& file, bool grow = false);
  // The updates that a checkpoint has behind it. Throws FormatError.
  static Index commits_in(const ModelFile& file);

  TrainingStep forward(Batch batch, StepOptions options) const;
  // Throws NumericError if the cost is not finite. Otherwise fills in the gradients and the
  // accumulator. `report`, if any, sees each gradient as soon as it is finished.
  void backward(TrainingStep& step, const GradientReport& report = nullptr) const;
  // Does all of the update that can fail; throws NumericError if a gradient is not finite.
  void check(TrainingStep& step);
  // Writes values, optimizer state and moving statistics, and adds the batch to `total`.
  void commit(TrainingStep& step, MetricAccumulator& total);

  // For a trainer that has no batch but must make the update that others do: a step that is past
  // its backward pass, with no gradients and no samples yet.
  TrainingStep idle_step(Index pass, Index batch) const;
  // In place of check and commit, when the optimizer runs elsewhere: the same without the update.
  void check_statistics(TrainingStep& step);
  void commit_statistics(TrainingStep& step, MetricAccumulator& total);

  // Ends a test step: like backward, without gradients. Adds the batch to `total`.
  void evaluate(TrainingStep& step, MetricAccumulator& total) const;

  // Runs the step's batch again, with its random numbers and these values, for other layers.
  std::vector<LayerResult> replay(const TrainingStep& step, std::vector<std::string> outputs,
                                  const ParameterSet& values) const;
  // Throws the NumericError of a step, with its place and the first thing that was not finite.
  [[noreturn]] void refuse(const TrainingStep& step, const std::string& problem) const;

 private:
  void finish_run(TrainingStep& step, const GradientReport& report) const;
  void close(TrainingStep& step);
  void add_carried_state(TrainingStep& step, bool afresh) const;
  double total_cost(const TrainingStep& step) const;

  std::shared_ptr<const Network> network_;
  std::shared_ptr<ParameterSet> parameters_;
  std::vector<std::string> costs_;
  const Devices* devices_ = chosen_devices();

  mutable std::mutex mutex_;  // guards the rest
  RandomKey key_;
  Optimizer optimizer_;
  std::set<std::string> frozen_;
  Index accumulate_ = 1;
  GradientSum accumulated_;
  bool carries_state_ = false;
  Batch training_state_;
  mutable Batch test_state_;
  Index commits_ = 0;  // over all calls of train, so that no two draw the same dropout masks
};

}  // namespace sampan

#pragma once

#include "sampan/train/optimizer.h"
#include "sampan/train/update/settings.h"

namespace sampan {

// The counters that all parameters share.
struct Progress {
  Index steps = 0;  // rows record in it when they were last touched
  // The schedule's and Adam's count. It is behind `steps` in some checkpoints of Sampan 0.1.
  Index batches = 0;
  Index samples = 0;
  Index passes = 0;
  Index pass_batches = 0;

  // An average covers the current window of batches and the one before.
  Index window_batches = 0;
  Index previous_window_batches = 0;
  Index last_pass_batches = 0;
  Index batches_of_first_pass = 0;

  // The learning rates of the latest step, before a parameter's own factor.
  double rate = 0;
  double weight_decay_rate = 0;

  // The counters once another batch is in, with the rates of its step.
  Progress advanced(const OptimizerSettings& settings, Index batch_samples) const;
  void end_pass();

  bool window_is_full(const OptimizerSettings& settings) const;
  void turn_window();

  void save(OptimizerState& state) const;
  static Progress restored(const OptimizerState& saved);
};

// The steps that one parameter has missed by being frozen. Its own counters leave them out, so it
// owes them no weight decay, and Adam's correction fits the gradients that it has seen.
struct FrozenSteps {
  Index all = 0;
  Index in_window = 0;
  Index in_previous_window = 0;

  Progress left_out_of(Progress progress) const;
  void count();
  void turn_window();

  void save(const std::string& prefix, OptimizerState& state) const;
  static FrozenSteps restored(const std::string& prefix, const OptimizerState& saved,
                              const Progress& now);
};

}  // namespace sampan

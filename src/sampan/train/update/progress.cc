#include "sampan/train/update/progress.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "sampan/train/update/arrays.h"

namespace sampan {
namespace {

// A window may stay open this long, however small a share of the training it should be.
constexpr double kShortestWindow = 10000;

constexpr std::array kCounters{
    &Progress::steps,
    &Progress::batches,
    &Progress::samples,
    &Progress::passes,
    &Progress::pass_batches,
    &Progress::window_batches,
    &Progress::previous_window_batches,
    &Progress::last_pass_batches,
    &Progress::batches_of_first_pass,
};

}  // namespace

Progress Progress::advanced(const OptimizerSettings& settings, Index batch_samples) const {
  Progress next = *this;
  ++next.steps;
  ++next.batches;
  ++next.pass_batches;
  ++next.window_batches;
  next.samples += batch_samples;
  const double base = settings.learning_rate;
  next.rate = settings.schedule.rate(base, next.samples, passes);
  next.weight_decay_rate = settings.is_adam_like() ? base : next.rate;
  return next;
}

void Progress::end_pass() {
  ++passes;
  if (pass_batches == 0) return;
  if (batches_of_first_pass == 0) batches_of_first_pass = pass_batches;
  last_pass_batches = pass_batches;
  pass_batches = 0;
}

bool Progress::window_is_full(const OptimizerSettings& settings) const {
  const auto once_known = [](Index count) {
    return count > 0 ? static_cast<double>(count) : std::numeric_limits<double>::infinity();
  };
  const bool given = settings.max_average_window >= 0;
  const double longest = given ? settings.max_average_window : once_known(last_pass_batches);
  const double shortest = std::min(
      {kShortestWindow, given ? longest : kShortestWindow, once_known(batches_of_first_pass)});
  const double share = std::floor(static_cast<double>(batches) * settings.average_window);
  return static_cast<double>(window_batches) >= std::max(shortest, std::min(longest, share));
}

void Progress::turn_window() {
  previous_window_batches = window_batches;
  window_batches = 0;
}

void Progress::save(OptimizerState& state) const {
  const Array<Index> counters(kCounters.size());
  for (Index i = 0; i < counters.size(); ++i) counters[i] = this->*kCounters[i];
  state.integers["counters"] = counters;
  state.doubles["rates"] = array_of({rate, weight_decay_rate});
}

Progress Progress::restored(const OptimizerState& saved) {
  const Array<Index> counters = saved_counts(saved, "counters", kCounters.size(), Index{1} << 60);
  const Array<double> rates = saved_array(saved.doubles, "rates", 2);
  Progress progress{.rate = rates[0], .weight_decay_rate = rates[1]};
  for (Index i = 0; i < counters.size(); ++i) progress.*kCounters[i] = counters[i];
  return progress;
}

Progress FrozenSteps::left_out_of(Progress progress) const {
  progress.steps -= all;
  progress.batches = std::max<Index>(progress.batches - all, 0);
  progress.window_batches -= in_window;
  progress.previous_window_batches -= in_previous_window;
  return progress;
}

void FrozenSteps::count() {
  ++all;
  ++in_window;
}

void FrozenSteps::turn_window() { in_previous_window = std::exchange(in_window, 0); }

void FrozenSteps::save(const std::string& prefix, OptimizerState& state) const {
  if (all == 0) return;
  state.integers[prefix + "frozen_steps"] = array_of({all, in_window, in_previous_window});
}

FrozenSteps FrozenSteps::restored(const std::string& prefix, const OptimizerState& saved,
                                  const Progress& now) {
  if (!saved.integers.contains(prefix + "frozen_steps")) return {};
  const Array<Index> counts = saved_counts(saved, prefix + "frozen_steps", 3, now.steps);
  return {counts[0], std::min(counts[1], now.window_batches),
          std::min(counts[2], now.previous_window_batches)};
}

}  // namespace sampan

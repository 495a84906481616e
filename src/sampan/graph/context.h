#pragma once

#include <functional>
#include <string>
#include <vector>

#include "sampan/backend/accelerator.h"
#include "sampan/backend/backend.h"
#include "sampan/graph/value.h"

namespace sampan {

// A moving statistic's step, m = fraction * m + (1 - fraction) * observed, left for the commit.
struct StatisticUpdate {
  std::string parameter;
  Value observed;
  Real fraction = 0;
};

// What the caller of a run decides.
struct RunOptions {
  const Backend* backend = &cpu_backend();
  const Devices* devices = chosen_devices();  // null for the CPU alone
  // Of the seed and the batch's number.
  RandomKey key;
  // Called often and only on the caller's thread, but not always between ops; it may throw to stop
  // the run (Ctrl-C), and must be cheap. Optional.
  std::function<void()> poll;
  // Outputs stay where they were computed. For one GPU at most.
  bool keeps_outputs_on_device = false;
};

// What a run has to tell its caller besides values.
struct RunEffects {
  std::vector<StatisticUpdate> statistics;
  std::vector<std::string> log;  // lines from print layers
  std::vector<std::string> warnings;
};

}  // namespace sampan

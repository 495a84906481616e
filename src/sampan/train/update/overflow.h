#pragma once

#include <cstdint>
#include <limits>
#include <optional>

#include "sampan/train/update/updater.h"

namespace sampan {

// Refuses a step that could make a weight or its state infinite. It carries bounds on the weights
// and the velocity from step to step, and reads the arrays only when the bounds near the limit.
class OverflowGuard {
 public:
  // `largest` is the gradient's largest magnitude after clipping. Throws NumericError.
  void check(const OptimizerSettings& settings, const Updater& updater,
             const ParameterSet& parameters, const std::string& name, double rate, double largest);
  // The step that was last checked was taken, and gave this version of the parameter.
  void commit(std::uint64_t version);

 private:
  struct Bounds {
    double weight = 0;
    double velocity = std::numeric_limits<double>::infinity();  // until it is measured
  };

  Bounds bounds_;
  Bounds after_step_;
  bool bounds_weights_ = false;
  std::optional<std::uint64_t> version_;  // of the weights that the bounds hold for
};

}  // namespace sampan

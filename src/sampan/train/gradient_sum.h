#pragma once

#include "sampan/train/optimizer.h"

namespace sampan {

// The summed gradients of the batches that wait for an update. Each stays on its device.
struct GradientSum {
  Gradients gradients;
  Index samples = 0;
  Index batches = 0;

  void add_to(Gradients& others, const std::vector<ParameterSpec>& parameters) const;

  void save(const std::vector<ParameterSpec>& parameters, OptimizerState& state) const;
  // Throws FormatError or ModelError.
  static GradientSum restored(const std::vector<ParameterSpec>& parameters,
                              const OptimizerState& saved);
};

}  // namespace sampan

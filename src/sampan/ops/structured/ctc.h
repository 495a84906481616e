#pragma once

#include "sampan/graph/graph.h"

namespace sampan::ops {

struct CtcSettings {
  Index blank = 0;
  // Otherwise the frames hold probabilities, which the caller has checked.
  bool takes_logits = false;
  // Divides a sample's gradient, but not its cost, by its number of frames.
  bool norm_by_times = false;
  // Works the gradient out along with the cost, which saves a pass if it is then asked for.
  bool prepares_gradient = false;
};

// -ln P(labels) for each sample; 0, with a warning, for one that has too few frames.
Var ctc(Var frames, Var labels, const CtcSettings& settings);

}  // namespace sampan::ops

#pragma once

#include "sampan/graph/graph.h"

namespace sampan::ops {

// Takes each row to mean 0 and variance 1, then applies the gain and the bias, which are optional.
Var layer_norm(Var x, Var gain, Var bias, Real epsilon);

// The type of that op. It adds its input kAddend to x first, which only the fuse pass sets.
struct NormalizesRows {
  static constexpr int kX = 0, kGain = 1, kBias = 2, kAddend = 3;
};

}  // namespace sampan::ops

#pragma once

#include "sampan/base/types.h"

namespace sampan {

// y = (s - mean) / sqrt(variance + epsilon) * gain + bias for each row of s = x + addend.
struct LayerNorm {
  Index rows = 0;
  Index width = 0;
  Real epsilon = 0;
  const Real* x = nullptr;       // [rows][width]
  const Real* addend = nullptr;  // optional, [rows][width]
  const Real* gain = nullptr;    // optional, [width]
  const Real* bias = nullptr;    // optional, [width]
};

struct LayerNormKernels {
  // y may be x or the addend.
  void (*normalize)(const LayerNorm& norm, Real* y);
  // Of a norm with no addend. dx may be dy.
  void (*gradient)(const LayerNorm& norm, const Real* dy, Real* dx);
};

}  // namespace sampan

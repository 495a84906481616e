#pragma once

#include "sampan/base/types.h"

namespace sampan {

// y = (x - mean) * scale + shift, limited to [low, high]. The arrays are [channels].
struct Normalization {
  Index channels = 0;
  const Real* mean = nullptr;
  const Real* scale = nullptr;
  const Real* shift = nullptr;
  Real low = 0;
  Real high = 0;
};

// Matrices are [rows][channels], and `sums` is [2][channels]. Below, g is dy where y lies strictly
// between its limits, and 0 elsewhere.
struct BatchNormKernels {
  // The column sums of d and of d * d, where d is x less its first row. Unlike the sums of x
  // itself, these give the variance without cancellation.
  void (*deviation_sums)(const Real* x, Index rows, Index channels, Real* sums);
  // y may be x.
  void (*normalize)(const Normalization& form, const Real* x, Index rows, Real* y);
  // The column sums of g and of g * (x - mean).
  void (*gradient_sums)(const Normalization& form, const Real* x, const Real* dy, Index rows,
                        Real* sums);
  // dx = g * scale + (x - mean) * slope + offset. It may be x or dy.
  void (*gradient)(const Normalization& form, const Real* slope, const Real* offset, const Real* x,
                   const Real* dy, Index rows, Real* dx);
};

}  // namespace sampan

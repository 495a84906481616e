#pragma once

// A GPU's kernels for whole batches of channels-last images.

#include "sampan/backend/pooling.h"

namespace sampan {

// x is [samples][the window's cells][channels], y is [samples][its positions][filters], and the
// weights are [filters][channels / groups][its taps].
struct ConvolutionShape {
  Window window;
  Index samples = 0;
  Index channels = 0;
  Index filters = 0;
  Index groups = 1;
};

// y = scale * (x - mean) / sqrt(max(variance, 0) + epsilon) + shift, limited to [low, high].
struct ChannelNorm {
  Index pixels = 0;
  Index channels = 0;
  const Real* mean = nullptr;
  const Real* variance = nullptr;
  const Real* scale = nullptr;
  const Real* shift = nullptr;  // optional
  Real epsilon = 0;
  Real low = 0;
  Real high = 0;
  // Whether mean and variance are those of x, so that the gradient passes through them.
  bool own_moments = false;
};

struct ImageKernels {
  // The bias is optional, with a number for each channel of the result.
  void (*convolve)(const ConvolutionShape& shape, const Real* x, const Real* weights,
                   const Real* bias, bool relu, Real* y);
  // The adjoint map, which is also the gradient of x.
  void (*convolve_transposed)(const ConvolutionShape& shape, const Real* y, const Real* weights,
                              const Real* bias, bool relu, Real* x);
  void (*filter_gradient)(const ConvolutionShape& shape, const Real* x, const Real* dy,
                          Real* d_weights);

  void (*pool)(const Pooling& pooling, Index samples, const Real* x, Real* y);
  // The averages read neither x nor y.
  void (*pool_gradient)(const Pooling& pooling, Index samples, const Real* x, const Real* y,
                        const Real* dy, Real* dx);

  // The variance is the biased one. Both are 0 if there are no pixels.
  void (*moments)(const Real* x, Index pixels, Index channels, Real* mean, Real* variance);
  // y may be x.
  void (*normalize)(const ChannelNorm& norm, const Real* x, Real* y);
  // dx may be null, x or dy.
  void (*normalize_gradient)(const ChannelNorm& norm, const Real* x, const Real* dy, Real* d_scale,
                             Real* d_shift, Real* dx);
};

}  // namespace sampan

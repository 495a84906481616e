#pragma once

#include <memory>

#include "sampan/backend/chunk.h"

namespace sampan {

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

// All are parallel, and x is [pixels][channels].
struct BatchNormKernels {
  // The variance is the biased one. Both are 0 if there are no pixels.
  void (*moments)(const Real* x, Index pixels, Index channels, Real* mean, Real* variance);
  // y may be x.
  void (*normalize)(const ChannelNorm& norm, const Real* x, Real* y);
  // dx may be null, x or dy.
  void (*gradient)(const ChannelNorm& norm, const Real* x, const Real* dy, Real* d_scale,
                   Real* d_shift, Real* dx);

  // The same by chunks of samples that have `pixels` each.
  std::unique_ptr<ChunkKernel> (*moments_chunks)(Index pixels, Index channels, Real* mean,
                                                 Real* variance) = nullptr;
  std::unique_ptr<ChunkKernel> (*normalize_chunks)(const ChannelNorm& norm, Index pixels) = nullptr;
  // The gradient in two steps, each of which reads x and dy. The first also sets `terms`, two
  // numbers for each channel, from which the second gives dx.
  std::unique_ptr<ChunkKernel> (*gradient_sums_chunks)(const ChannelNorm& norm, Index pixels,
                                                       Real* d_scale, Real* d_shift,
                                                       Real* terms) = nullptr;
  std::unique_ptr<ChunkKernel> (*input_gradient_chunks)(const ChannelNorm& norm, Index pixels,
                                                        const Real* terms) = nullptr;
};

}  // namespace sampan

#pragma once

#include <vector>

#include "sampan/backend/convolution.h"
#include "sampan/backend/cpu/convolution/sweep.h"

// What the kernels of a convolution and of its gradients need to know of its shape.

namespace sampan::cpu {

bool is_depthwise(const ConvolutionShape& shape);
bool is_pointwise(const ConvolutionShape& shape);
// Of all results.
Index pixel_count(const ConvolutionShape& shape);

Sweep sweep_over_samples(Index samples, Index source_channels, Index target_channels);
Sweep forward_sweep(const ConvolutionShape& shape);

// The pixels p, p + stride, ... of x all meet the same kernel elements, so the adjoint map onto
// them is an ordinary convolution of y.
struct AxisPhase {
  SweepAxis sweep;
  std::vector<Index> elements;  // falling, so that the pixels of y rise
};

// Those that meet a kernel element, and so no more than the kernel's size, whatever the stride.
std::vector<AxisPhase> phases_of(const WindowAxis& axis);

// Into boxes that fit the cache, and into at least `fewest` unless they would be too small.
Boxes cut(const Sweep& sweep, Index fewest);

SmallDepthwise small_depthwise_job(const Sweep& sweep, const Real* source);

}  // namespace sampan::cpu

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

// The input pixels phase, phase + stride, ... of x all meet the same kernel elements, so the
// adjoint map onto them is an ordinary convolution of y. Adds this axis of those kernel elements to
// `elements`.
SweepAxis phase_of(const WindowAxis& axis, Index phase, std::vector<Index>& elements);

// Into boxes that fit the cache, and into at least `fewest` unless they would be too small.
Boxes cut(const Sweep& sweep, Index fewest);

SmallDepthwise small_depthwise_job(const Sweep& sweep, const Real* source);

}  // namespace sampan::cpu

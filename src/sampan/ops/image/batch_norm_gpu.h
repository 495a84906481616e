#pragma once

// Batch norm on a GPU. If several share the batch, it is normalised as one.

#include "sampan/backend/device_images.h"
#include "sampan/graph/call.h"

namespace sampan::ops {

// False if the whole batch has no pixel.
bool moments_on_gpu(const Call& call, const Real* x, Index pixels, const Array<Real>& mean,
                    const Array<Real>& variance);

// Fills the call's outputs: this GPU's share of the gradients of the scale and the shift and, if
// there is a third, the gradient of x.
void normalize_gradient_on_gpu(const Call& call, const ChannelNorm& norm, const Real* x,
                               const Real* dy);

}  // namespace sampan::ops

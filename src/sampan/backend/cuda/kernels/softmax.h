#pragma once

#include "sampan/backend/cuda/kernels/launch.h"

namespace sampan::cuda {

// What the softmax of a segment needs besides the segment's items.
struct SoftmaxScale {
  Real largest = 0;
  Real sum = 0;
  Real floor = 0;

  SAMPAN_SHARED Real weight(Real x) const { return std::exp(scalar::at_least(x - largest, floor)); }
  SAMPAN_SHARED Real probability(Real x) const { return weight(x) / sum; }
};

void find_softmax_scales(DeviceSegments segments, In in, Real floor, View<SoftmaxScale> scales);

}  // namespace sampan::cuda

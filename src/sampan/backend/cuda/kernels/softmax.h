#pragma once

#include "sampan/backend/cuda/kernels/reduce.h"

namespace sampan::cuda {

// What the softmax of some items needs besides them.
struct SoftmaxScale {
  Real largest = 0;
  Real sum = 0;
  Real floor = 0;

  SAMPAN_SHARED Real weight(Real x) const { return std::exp(scalar::at_least(x - largest, floor)); }
  SAMPAN_SHARED Real probability(Real x) const { return weight(x) / sum; }
};

SAMPAN_SHARED inline SoftmaxScale softmax_scale(const Block& block, In items, Index count,
                                                Real floor) {
  const auto item = [&](Index i) { return Largest{items[i]}; };
  SoftmaxScale scale{block.reduce<Largest>(count, item).value, 0, floor};
  const auto weight = [&](Index i) { return Sum{scale.weight(items[i])}; };
  scale.sum = static_cast<Real>(block.reduce<Sum>(count, weight).value);
  return scale;
}

}  // namespace sampan::cuda

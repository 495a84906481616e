#include "sampan/train/update/pruning.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

#include "sampan/train/update/arrays.h"

namespace sampan {
namespace {

Real magnitude(Real weight) {
  return std::isnan(weight) ? std::numeric_limits<Real>::infinity() : std::abs(weight);
}

}  // namespace

PruningMask PruningMask::choose(const Array<Real>& weights, double ratio) {
  const Index size = weights.size();
  // In single precision, as classic models were pruned: a ratio of 0.6 keeps 3 of 10.
  const float share = static_cast<float>(size) * (1 - static_cast<float>(ratio));
  const Index kept = ratio == 0 ? size : std::min(static_cast<Index>(share), size);
  PruningMask mask(zeros<Index>(words_for(size)));
  if (kept == 0) return mask;

  const Array<Real> ranked(size);
  std::transform(weights.begin(), weights.end(), ranked.begin(), magnitude);
  std::nth_element(ranked.begin(), ranked.begin() + kept - 1, ranked.end(), std::greater<>());
  const Real least = ranked[kept - 1];
  Index ties = std::count(ranked.begin(), ranked.begin() + kept, least);
  for (Index i = 0; i < size; ++i) {
    const Real own = magnitude(weights[i]);
    if (own < least || (own == least && ties == 0)) continue;
    if (own == least) --ties;
    mask.words_[i / kMaskWordBits] |= Index{1} << (i % kMaskWordBits);
  }
  return mask;
}

void PruningMask::apply(Real* weights, Index size) const {
  active_backend().update->prune({words_.begin(), words_.end()}, nullptr, {0, 1}, size, weights,
                                 weights);
}

Value PruningMask::masked(const Value& gradient) const {
  const bool row_set = gradient.kind == Kind::kRowSet;
  Value result = gradient;
  result.reals = Array<Real>(gradient.reals.size());
  parallel_ranges(row_set ? gradient.ids.size() : gradient.rows, 4 * gradient.width,
                  [&](Range rows) {
                    active_backend().update->prune({words_.begin(), words_.end()},
                                                   row_set ? gradient.ids.data() : nullptr, rows,
                                                   gradient.width, gradient.row(0), result.row(0));
                  });
  return result;
}

}  // namespace sampan

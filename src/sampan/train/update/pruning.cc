#include "sampan/train/update/pruning.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <limits>

#include "sampan/backend/elementwise.h"
#include "sampan/backend/rows.h"
#include "sampan/train/update/arrays.h"

namespace sampan {
namespace {

Real magnitude(Real weight) {
  return std::isnan(weight) ? std::numeric_limits<Real>::infinity() : std::abs(weight);
}

void keep_flagged(const Real* flags, const Real* in, Index count, Real* out) {
  static const ElementwiseProgram kKeep{
      2, {{.opcode = Opcode::kFill}, {Opcode::kSelect, 0, 1, 2}}, {3}};
  const std::array<Operand, 2> inputs{{{flags}, {in}}};
  active_backend().elementwise->run(kKeep, inputs, {&out, 1}, 1, count);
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
    mask.words_[i / kWordBits] |= Index{1} << (i % kWordBits);
  }
  return mask;
}

const Array<Real>& PruningMask::flags(Index size) const {
  if (flags_.allocated()) return flags_;
  std::vector<Real> ones(size, 1);
  apply(ones.data(), 0, size);
  return flags_ = Array<Real>::copy_of(ones);
}

void PruningMask::apply(Real* weights, Index size) const {
  if (active_gpu() != nullptr) {
    keep_flagged(flags(size).data(), weights, size, weights);
  } else {
    apply(weights, 0, size);
  }
}

void PruningMask::apply(Real* items, Index first, Index count) const {
  for (Index i = 0; i < count; ++i) {
    const Index element = first + i;
    const bool kept = ((words_[element / kWordBits] >> (element % kWordBits)) & 1) != 0;
    items[i] = kept ? items[i] : 0;
  }
}

Value PruningMask::masked(const Value& gradient) const {
  const bool row_set = gradient.kind == Kind::kRowSet;
  const Index width = gradient.width;
  Value result = gradient;
  result.reals = Array<Real>(gradient.reals.size());
  if (active_gpu() != nullptr) {
    const Real* own = flags(gradient.size()).data();
    if (row_set) {
      active_backend().rows->gather(own, gradient.ids.data(), gradient.ids.size(), width,
                                    result.row(0));
      own = result.row(0);
    }
    keep_flagged(own, gradient.row(0), result.reals.size(), result.row(0));
    return result;
  }
  parallel_ranges(row_set ? gradient.ids.size() : gradient.rows, 4 * width, [&](Range rows) {
    for (Index r = rows.begin; r < rows.end; ++r) {
      std::copy_n(gradient.row(r), width, result.row(r));
      apply(result.row(r), (row_set ? gradient.ids[r] : r) * width, width);
    }
  });
  return result;
}

}  // namespace sampan

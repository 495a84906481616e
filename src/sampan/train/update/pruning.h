#pragma once

#include "sampan/graph/value.h"

namespace sampan {

// One bit for each element of a parameter: set where the element is kept.
class PruningMask {
 public:
  PruningMask() = default;
  explicit PruningMask(Array<Index> words) : words_(std::move(words)) {}
  // Drops the share `ratio` of the weights, those of least magnitude. Among equals the first stay.
  static PruningMask choose(const Array<Real>& weights, double ratio);
  static Index words_for(Index size) { return divide_up(size, kWordBits); }

  bool chosen() const { return words_.allocated(); }
  const Array<Index>& words() const { return words_; }

  // Zeroes the dropped ones among all the parameter's weights.
  void apply(Real* weights, Index size) const;
  // A copy of a dense gradient or a row set, with zeros for the dropped elements.
  Value masked(const Value& gradient) const;

 private:
  static constexpr Index kWordBits = 64;
  // The same for `count` items on the host, which stand for the elements from `first` on.
  void apply(Real* items, Index first, Index count) const;
  // On the active GPU: 1 for each element that is kept, and else 0.
  const Array<Real>& flags(Index size) const;

  Array<Index> words_;
  mutable Array<Real> flags_;
};

}  // namespace sampan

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

  // Zeroes the dropped ones among `count` items, which stand for the elements from `first` on.
  void apply(Real* items, Index first, Index count) const;
  // A copy of a dense gradient or a row set, with zeros for the dropped elements.
  Value masked(const Value& gradient) const;

 private:
  static constexpr Index kWordBits = 64;
  Array<Index> words_;
};

}  // namespace sampan

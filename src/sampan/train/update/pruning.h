#pragma once

#include "sampan/backend/update.h"
#include "sampan/graph/value.h"

namespace sampan {

// One bit for each element of a parameter: set where the element is kept.
class PruningMask {
 public:
  PruningMask() = default;
  explicit PruningMask(Array<Index> words) : words_(std::move(words)) {}
  // Drops the share `ratio` of the weights, those of least magnitude. Among equals the first stay.
  static PruningMask choose(const Array<Real>& weights, double ratio);
  static Index words_for(Index size) { return divide_up(size, kMaskWordBits); }

  bool chosen() const { return words_.allocated(); }
  const Array<Index>& words() const { return words_; }

  // Zeroes the dropped ones among all the parameter's weights.
  void apply(Real* weights, Index size) const;
  // A copy of a dense gradient or a row set, with zeros for the dropped elements.
  Value masked(const Value& gradient) const;

 private:
  Array<Index> words_;
};

}  // namespace sampan

#pragma once

#include <cstdint>

#include "sampan/graph/value.h"
#include "sampan/layers/description.h"

namespace sampan {

// A parameter's initial values: a function of seed, name, row and column, so any part can be had
// without drawing the rest.
class InitialValues : public RowProvider {
 public:
  InitialValues(std::uint64_t seed, const ParameterSpec& spec);

  Index width() const { return width_; }
  void read(const Index* rows, Index count, Real* out) const override;
  // Every row, drawn on all threads.
  Array<Real> all() const;

 private:
  void draw(Index row, Range columns, Real* out) const;

  RandomKey key_;
  Index size_;
  Index width_;
  double mean_;
  double spread_;
  bool uniform_;
};

}  // namespace sampan

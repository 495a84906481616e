#pragma once

#include <array>
#include <string>

#include "sampan/backend/update.h"
#include "sampan/train/optimizer.h"
#include "sampan/train/update/settings.h"

namespace sampan {

// The optimizer's state for the elements of one parameter. Each array is [slots][width], or empty
// if the settings do not need it. A slot holds the state of one row.
class Slots {
 public:
  Slots(const OptimizerSettings& settings, const ParameterSettings& own, Index width);

  Index count() const { return count_; }
  bool has_moments() const;
  bool has_sums() const { return has_sums_; }

  // Memory far beyond the slots in use is left untouched, so the system does not page it in.
  void reserve(Index capacity);
  // Adds zeroed slots, within the capacity, until there are `count`.
  void extend(Index count);

  UpdateArrays arrays(Real* weights, const Real* gradient) const;
  Array<Real> velocity() const;

  // The sums of the weights over the current and the previous averaging window. The weights given
  // are those of the rows in these slots.
  void add_to_sums(Range slots, const Real* weights, Index times);
  void set_previous_sums(Range slots, const Real* weights, Index times);
  void write_average(Range elements, Index batches, Real* out) const;
  void turn_window();

  void save(const std::string& prefix, OptimizerState& state) const;
  void restore(const std::string& prefix, const OptimizerState& saved, Index count);

 private:
  struct Moment {
    const char* name;
    bool needed;
    Array<Real> items;
  };

  Index width_;
  Index count_ = 0;
  // In items of each array.
  Index capacity_ = 0;
  Index cleared_ = 0;
  std::array<Moment, 3> moments_;
  bool has_sums_;
  Array<double> sums_;  // a float would stop growing in a long window
  Array<Real> previous_sums_;
};

}  // namespace sampan

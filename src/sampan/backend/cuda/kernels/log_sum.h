#pragma once

#include <limits>

#include "sampan/backend/scalar.h"

namespace sampan::cuda {

constexpr double kNever = -std::numeric_limits<double>::infinity();

// Sums of logarithms grow with the length and need doubles; their differences do not.
SAMPAN_SHARED inline Real exp_of(double difference) {
  return std::exp(static_cast<Real>(difference));
}

// The logarithm of a sum of exponentials, in one pass. NaN passes through.
class LogSum {
 public:
  SAMPAN_SHARED void add(double term) {
    if (term == kNever) return;
    if (term > largest_) {
      sum_ = (sum_ * exp_of(largest_ - term)) + 1;
      largest_ = term;
    } else {
      sum_ += exp_of(term - largest_);
    }
  }

  SAMPAN_SHARED double value() const { return largest_ + std::log(sum_); }

 private:
  double largest_ = kNever;
  double sum_ = 0;
};

}  // namespace sampan::cuda

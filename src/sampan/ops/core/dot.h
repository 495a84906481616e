#pragma once

#include <array>
#include <numeric>

#include "sampan/base/types.h"

namespace sampan::ops {

// Several running sums let the compiler use vectors without changing the order of additions.
inline Real dot(const Real* a, const Real* b, Index count) {
  constexpr Index kLanes = 8;
  std::array<Real, kLanes> sums{};
  Index i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    for (Index lane = 0; lane < kLanes; ++lane) sums[lane] += a[i + lane] * b[i + lane];
  }
  Real sum = std::accumulate(sums.begin(), sums.end(), Real{0});
  for (; i < count; ++i) sum += a[i] * b[i];
  return sum;
}

}  // namespace sampan::ops

#pragma once

#include <cstdint>

namespace sampan {

#ifdef SAMPAN_DOUBLE
using Real = double;
#else
using Real = float;
#endif

// Sizes, offsets and ids.
using Index = std::int64_t;

// The half-open interval [begin, end).
struct Range {
  Index begin = 0;
  Index end = 0;

  Index size() const { return end - begin; }
  bool empty() const { return end <= begin; }
};

constexpr Index divide_up(Index count, Index divisor) { return (count + divisor - 1) / divisor; }

}  // namespace sampan

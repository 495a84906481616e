#pragma once

// The short forms of a matmul's weights, and the arithmetic that defines them on every back end.

#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>

#include "sampan/base/types.h"

namespace sampan {

// kFull is Real. With kBfloat16 a matmul is computed as ever, on rounded weights. With kInt8 each
// row of the input is rounded to 256 levels too, and the sums of products are exact integers.
enum class Precision : char { kFull, kBfloat16, kInt8 };

// The most products of 8-bit numbers whose sum always fits in 32 bits.
constexpr Index kLongestInt8Sum = Index{1} << 16;

namespace scalar {

// The upper half of the nearest float that has no lower half; ties go to even.
constexpr std::uint16_t to_bfloat16(float x) {
  const auto bits = std::bit_cast<std::uint32_t>(x);
  if ((bits << 1) > 0xff000000) return 0x7fc0;  // NaN
  return (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}

constexpr float from_bfloat16(std::uint16_t half) {
  return std::bit_cast<float>(std::uint32_t{half} << 16);
}

// Adding this rounds to the nearest integer, which is then in the low bits.
constexpr Real kRoundsToInteger = 1.5 * (Index{1} << (std::numeric_limits<Real>::digits - 1));

constexpr int nearest_integer(Real x) {
  return static_cast<int>((x + kRoundsToInteger) - kRoundsToInteger);
}

// A row of a matmul's input stands as step * (level - zero), with levels from 0 to 255. The zero
// point lets a row that is mostly positive, as after a ReLU or a GELU, use all the levels.
struct RowLevels {
  static constexpr int kHighest = 255;

  RowLevels() = default;
  // From the row's least and greatest numbers and 0. An infinite one makes the step NaN.
  RowLevels(Real low, Real high) : step((high / kHighest) - (low / kHighest)) {
    if (!std::isfinite(step)) step = std::numeric_limits<Real>::quiet_NaN();
    if (!(step >= std::numeric_limits<Real>::min())) return;
    inverse = 1 / step;
    zero = nearest_integer(-low * inverse);
  }

  int level(Real x) const {
    const int found = inverse == 0 ? 0 : nearest_integer(x * inverse) + zero;
    return found < kHighest ? found : kHighest;
  }

  Real step = 0;
  Real inverse = 0;
  int zero = 0;
};

}  // namespace scalar
}  // namespace sampan

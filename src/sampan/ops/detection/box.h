#pragma once

#include <algorithm>

#include "sampan/base/types.h"

namespace sampan::ops {

// A default box is its corners and four variances.
constexpr Index kPriorWidth = 8;
// A true box is its class, its corners, and whether it is difficult.
constexpr Index kLabelWidth = 6;
// A detection is its image, class and score, and its corners.
constexpr Index kDetectionWidth = 7;

struct Box {
  Real left = 0;
  Real top = 0;
  Real right = 0;
  Real bottom = 0;

  static Box at(const Real* corners) { return {corners[0], corners[1], corners[2], corners[3]}; }

  Real width() const { return right - left; }
  Real height() const { return bottom - top; }
  Real centre_x() const { return (left + right) / 2; }
  Real centre_y() const { return (top + bottom) / 2; }

  // Writes the corners, cut to the image.
  void write_clamped(Real* corners) const {
    for (const Real corner : {left, top, right, bottom}) {
      *corners++ = std::clamp<Real>(corner, 0, 1);
    }
  }
};

// Intersection over union; never NaN.
inline Real overlap(const Box& a, const Box& b) {
  const Real width = std::min(a.right, b.right) - std::max(a.left, b.left);
  const Real height = std::min(a.bottom, b.bottom) - std::max(a.top, b.top);
  if (width <= 0 || height <= 0) return 0;
  const Real both = width * height;
  const Real share = both / ((a.width() * a.height()) + (b.width() * b.height()) - both);
  return share > 0 ? share : 0;
}

}  // namespace sampan::ops

#pragma once

#include "sampan/ops/image/image_function.h"

// Arithmetic on the pixels of channels-first images.

namespace sampan::ops {

// x * (1 + scale * the sum of the squares of `span` neighbouring channels) ^ -power
Var response_norm(const Images& images, Index span, Real scale, Real power);
// The maximum of every `group` channels, which divides their number. The first wins.
Var maxout(const Images& images, Index group);
// The corner pixels keep their places.
Var resize_bilinear(const Images& images, Index height, Index width);
// A row of `boxes` is the first and last channel, row and column, counted from 1.
Var scale_region(const Images& images, Var boxes, Real factor);

}  // namespace sampan::ops

#pragma once

#include "sampan/ops/image/image_function.h"

namespace sampan::ops {

// For each row (image, left, top, right, bottom) of `regions`, the maxima of a grid of bins.
Var roi_pool(const Images& images, Var regions, Index height, Index width, Real scale);

}  // namespace sampan::ops

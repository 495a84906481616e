#pragma once

#include <array>
#include <vector>

#include "sampan/ops/image/image_function.h"

// Moving the numbers of images to other places. No table of places is kept, so the extent may
// change with every batch at no cost.

namespace sampan::ops {

// For the channels, the rows and the columns.
using Corner = std::array<Index, 3>;

Var pad_images(const Images& images, const Corner& before, const Corner& after);
// The axes from `first_axis` on are cut to the extents of `target`, whose rows may be absent.
Var crop_images(const Images& images, int first_axis, const Corner& offset, const Images& target);
// The given ranges of channels, side by side.
Var slice_channels(const Images& images, std::vector<Range> runs);
// A quarter turn clockwise.
Var rotate_images(const Images& images);

// How patches are cut along one axis.
struct PatchAxis {
  Index block = 1;
  Index stride = 1;
  Index padding = 0;
};

// Each image as a sequence of patches, so one level deeper.
Var image_patches(const Images& images, const PatchAxis& down, const PatchAxis& across);

}  // namespace sampan::ops

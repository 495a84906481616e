#pragma once

#include <string_view>
#include <vector>

#include "sampan/layers/layer.h"
#include "sampan/ops/image/image_function.h"

// What the rules of convolution, image functions and detection read from a description.

namespace sampan {

// Keeps the product of any two far inside 64 bits.
constexpr Index kLargestExtent = (Index{1} << 31) - 1;

// An attribute that is one whole number, or `count` of them.
Index extent(const Layer& layer, std::string_view name, Index lowest = 1,
             Index highest = kLargestExtent);
std::vector<Index> extents(const Layer& layer, std::string_view name, Index count,
                           Index lowest = 1);

// The first input, as `channels` and `image` describe it.
ops::Images input_images(const Layer& layer);
// An input of which only the channels are given.
ops::Images input_channels(const Layer& layer, int input, Index channels);

// For layers that refer to images by their places in the batch, which a group does not keep.
void refuse_inside_group(const Layer& layer);

}  // namespace sampan

#pragma once

#include <algorithm>
#include <limits>
#include <optional>

#include "sampan/backend/cuda/dnn.h"
#include "sampan/backend/window.h"

namespace sampan::cuda {

// Depth, height and width.
using Point = std::array<Index, 3>;

// The coordinates of an input pixel, an output pixel or a kernel element, as `extent` chooses.
// Whole images are ignored.
constexpr Point point_of(Index number, const Window& window, Index WindowAxis::* extent) {
  const Index line = number / window[2].*extent;
  return {line / window[1].*extent % window[0].*extent, line % window[1].*extent,
          number % window[2].*extent};
}

constexpr Index number_of(const Point& point, const Window& window, Index WindowAxis::* extent) {
  return (((point[0] * window[1].*extent) + point[1]) * window[2].*extent) + point[2];
}

// cuDNN's description of channels-last images and a window over them.
struct DnnGeometry {
  dnn::Tensor x;
  dnn::Tensor y;
  dnn::Slide slide;
};

// Nothing if a number exceeds cuDNN's ints, a tensor is empty, or cuDNN would count the positions
// differently.
inline std::optional<DnnGeometry> describe(const Window& window, Index samples, Index x_channels,
                                           Index y_channels) {
  constexpr Index kMost = std::numeric_limits<int>::max();
  for (const WindowAxis& axis : window) {
    const Index room = axis.input_size + (2 * axis.padding) - axis.span();
    if (axis.padding < 0 || room < 0 || axis.output_size != 1 + (room / axis.stride)) return {};
    if (std::max({room + axis.span(), axis.stride, axis.dilation}) > kMost) return {};
  }
  const Index x_items = samples * volume(window, &WindowAxis::input_size) * x_channels;
  const Index y_items = samples * volume(window, &WindowAxis::output_size) * y_channels;
  if (std::min(x_items, y_items) == 0 || std::max(x_items, y_items) > kMost) return {};

  const bool flat =
      window[0].input_size == 1 && window[0].kernel_size == 1 && window[0].padding == 0;
  const int axes = flat ? 2 : 3;
  const auto tensor = [&](Index channels, Index WindowAxis::* extent) {
    dnn::Tensor result{2 + axes, {static_cast<int>(samples), static_cast<int>(channels)}, {0, 1}};
    int stride = result.sizes[1];
    for (int i = axes - 1; i >= 0; --i) {
      result.sizes[2 + i] = static_cast<int>(window[3 - axes + i].*extent);
      result.strides[2 + i] = stride;
      stride *= result.sizes[2 + i];
    }
    result.strides[0] = stride;
    return result;
  };
  DnnGeometry geometry{tensor(x_channels, &WindowAxis::input_size),
                       tensor(y_channels, &WindowAxis::output_size)};
  for (int i = 0; i < axes; ++i) {
    const WindowAxis& axis = window[3 - axes + i];
    geometry.slide.size[i] = static_cast<int>(axis.kernel_size);
    geometry.slide.padding[i] = static_cast<int>(axis.padding);
    geometry.slide.stride[i] = static_cast<int>(axis.stride);
    geometry.slide.dilation[i] = static_cast<int>(axis.dilation);
  }
  return geometry;
}

}  // namespace sampan::cuda

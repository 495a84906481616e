#pragma once

#include <algorithm>
#include <array>

#include "sampan/base/types.h"

namespace sampan {

// A window that slides along one axis of an image. At position o, its kernel element k reads the
// input pixel o * stride - padding + k * dilation.
struct WindowAxis {
  Index kernel_size = 1;
  Index stride = 1;
  Index padding = 0;
  Index dilation = 1;
  Index input_size = 1;
  Index output_size = 1;

  constexpr Index span() const { return ((kernel_size - 1) * dilation) + 1; }
  // The input pixels of the image under an undilated window.
  constexpr Range covered(Index position) const {
    const Index first = (position * stride) - padding;
    return {std::clamp<Index>(first, 0, input_size),
            std::clamp<Index>(first + kernel_size, 0, input_size)};
  }
};

// Depth, height and width.
using Window = std::array<WindowAxis, 3>;

// The product of a field over the axes, such as volume(window, &WindowAxis::input_size).
constexpr Index volume(const Window& window, Index WindowAxis::* field) {
  return window[0].*field * window[1].*field * window[2].*field;
}

}  // namespace sampan

#include "sampan/backend/cpu/convolution/geometry.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

namespace sampan::cpu {
namespace {

// A box reads about this many numbers, which stay in the second-level cache.
constexpr Index kBoxItems = (Index{128} << 10) / sizeof(Real);
// Fewer positions than this would not pay for fetching the filters.
constexpr Index kSmallestBox = 48;
constexpr Index kLargestBox = 1024;

}  // namespace

bool is_depthwise(const ConvolutionShape& shape) {
  return shape.groups > 1 && shape.groups == shape.channels && shape.groups == shape.filters;
}

bool is_pointwise(const ConvolutionShape& shape) {
  return shape.groups == 1 &&
         std::all_of(shape.window.begin(), shape.window.end(), [](const WindowAxis& axis) {
           return axis.kernel_size == 1 && axis.stride == 1 && axis.padding == 0;
         });
}

Index pixel_count(const ConvolutionShape& shape) {
  return shape.samples * volume(shape.window, &WindowAxis::output_size);
}

Sweep sweep_over_samples(Index samples, Index source_channels, Index target_channels) {
  Sweep sweep{.source_channels = source_channels, .target_channels = target_channels};
  sweep.axes[0] = {.output_size = samples, .source_size = samples, .target_size = samples};
  return sweep;
}

Sweep forward_sweep(const ConvolutionShape& shape) {
  Sweep sweep = sweep_over_samples(shape.samples, shape.channels, shape.filters);
  for (int i = 0; i < 3; ++i) {
    const WindowAxis& axis = shape.window[i];
    sweep.axes[i + 1] = {.output_size = axis.output_size,
                         .source_size = axis.input_size,
                         .first = -axis.padding,
                         .step = axis.stride,
                         .kernel_size = axis.kernel_size,
                         .dilation = axis.dilation,
                         .target_size = axis.output_size};
  }
  return sweep;
}

std::vector<AxisPhase> phases_of(const WindowAxis& axis) {
  std::map<Index, std::vector<Index>> elements_by_pixel;
  for (Index k = axis.kernel_size - 1; k >= 0; --k) {
    const Index rest = ((k * axis.dilation) - axis.padding) % axis.stride;
    const Index pixel = rest < 0 ? rest + axis.stride : rest;
    if (pixel < axis.input_size) elements_by_pixel[pixel].push_back(k);
  }
  std::vector<AxisPhase> phases;
  for (auto& [pixel, elements] : elements_by_pixel) {
    const SweepAxis sweep{
        .output_size = divide_up(axis.input_size - pixel, axis.stride),
        .source_size = axis.output_size,
        .first = (pixel + axis.padding - (elements[0] * axis.dilation)) / axis.stride,
        .kernel_size = std::ssize(elements),
        .dilation = axis.dilation / std::gcd(axis.dilation, axis.stride),
        .target_size = axis.input_size,
        .target_first = pixel,
        .target_step = axis.stride};
    phases.push_back({sweep, std::move(elements)});
  }
  return phases;
}

Boxes cut(const Sweep& sweep, Index fewest) {
  Index fitting = kBoxItems / sweep.source_channels;
  for (const SweepAxis& axis : sweep.axes) fitting /= axis.step;
  const Index most = std::clamp(fitting, kSmallestBox, kLargestBox);
  if (fewest == 1 || sweep.positions() > 8 * fewest * most) return {sweep, most};
  // A multiple of `fewest` boxes gives each thread as much as the others.
  const Index rounds = divide_up(sweep.positions(), fewest * most);
  return {sweep, std::max(divide_up(sweep.positions(), fewest * std::max<Index>(rounds, 1)),
                          kSmallestBox)};
}

SmallDepthwise small_depthwise_job(const Sweep& sweep, const Real* source) {
  const auto axis = [&](int i) {
    const SweepAxis& along = sweep.axes[i];
    return SmallDepthwise::Axis{along.source_size, along.output_size, along.first, along.step};
  };
  return {axis(2), axis(3), sweep.source_channels, source};
}

}  // namespace sampan::cpu

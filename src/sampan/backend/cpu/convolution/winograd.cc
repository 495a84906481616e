#include "sampan/backend/cpu/convolution/winograd.h"

#include <algorithm>

#include "sampan/backend/cpu/convolution/microkernels.h"
#include "sampan/backend/cpu/convolution/winograd_microkernels.h"
#include "sampan/backend/pack_cache.h"
#include "sampan/backend/parallel.h"
#include "sampan/base/thread_pool.h"

namespace sampan::cpu::winograd {
namespace {

constexpr Index kFilterTaps = 9;
// With fewer channels the transforms cost more than they save. With more, the filters at 36 points
// outgrow the caches, and each thread's gradient of them takes over 9 MiB.
constexpr Index kFewestChannels = 8;
constexpr Index kMostChannels = 256;

WinogradShape::Axis axis_of(const WindowAxis& axis, bool transposed) {
  if (transposed) return {axis.output_size, axis.input_size, axis.kernel_size - 1 - axis.padding};
  return {axis.input_size, axis.output_size, axis.padding};
}

WinogradShape tiled(const ConvolutionShape& shape, bool transposed) {
  return {axis_of(shape.window[1], transposed), axis_of(shape.window[2], transposed),
          transposed ? shape.filters : shape.channels, transposed ? shape.channels : shape.filters};
}

Index tile_cost(const WinogradShape& shape) {
  return kWinogradPoints * shape.source_channels * (2 + (shape.target_channels / 8));
}

// Calls work(block) for blocks of those tiles.
void for_each_block(const WinogradMicrokernels& kernels, const WinogradShape& shape, Range tiles,
                    FunctionRef<void(WinogradBlock)> work) {
  // Filters that do not fit the second-level cache are fetched less often for longer blocks.
  const bool large = shape.source_channels * shape.target_channels > Index{64} * 64;
  const Index room = (large ? 2 : 1) * kWinogradStrip;
  const Array<Real> scratch(kernels.scratch_size(shape, room));
  for (Index first = tiles.begin; first < tiles.end; first += room) {
    work({{first, std::min(tiles.end, first + room)}, room, scratch.data()});
  }
}

}  // namespace

bool suits(const CpuBackend& backend, const ConvolutionShape& shape) {
  const auto& [depth, height, width] = shape.window;
  const auto is_three = [](const WindowAxis& axis) {
    return axis.kernel_size == 3 && axis.stride == 1 && axis.dilation == 1 &&
           std::min(axis.input_size, axis.output_size) >= 7;
  };
  const auto [fewer, more] = std::minmax(shape.channels, shape.filters);
  return backend.micro.convolution->winograd != nullptr && shape.groups == 1 &&
         fewer >= kFewestChannels && more <= kMostChannels && is_three(height) && is_three(width) &&
         depth.kernel_size == 1 && depth.padding == 0 && depth.input_size == 1;
}

void convolve(const CpuBackend& backend, const ConvolutionShape& convolution, bool transposed,
              const Real* source, Filters filters, Epilogue epilogue, Real* target) {
  const WinogradMicrokernels& kernels = *backend.micro.convolution->winograd;
  const WinogradShape shape = tiled(convolution, transposed);
  const auto make = [&] {
    WinogradFilterLayout layout{convolution.channels * kFilterTaps, kFilterTaps, transposed};
    if (transposed) std::swap(layout.target_stride, layout.source_stride);
    Array<Real> points(kernels.points_size(shape));
    parallel_ranges(
        shape.source_channels, 2 * kWinogradPoints * shape.target_channels, [&](Range part) {
          kernels.filters_to_points(shape, filters.weights, layout, part, points.data());
        });
    return points;
  };
  const Array<Real> points = PackCache::get(
      filters.cache, backend,
      {PackCache::kWinograd, transposed ? 1 : 0, convolution.channels, convolution.filters}, make);
  parallel_ranges(convolution.samples * shape.tiles_per_image(), tile_cost(shape), [&](Range part) {
    for_each_block(kernels, shape, part, [&](WinogradBlock block) {
      kernels.convolve(shape, block, source, points.data(), epilogue.bias, epilogue.relu, target);
    });
  });
}

void filter_gradient(const CpuBackend& backend, const ConvolutionShape& convolution, const Real* x,
                     const Real* dy, Real* d_weights) {
  const WinogradMicrokernels& kernels = *backend.micro.convolution->winograd;
  const WinogradShape shape = tiled(convolution, false);
  const Index tiles = convolution.samples * shape.tiles_per_image();
  const auto size =
      static_cast<std::size_t>(convolution.filters * convolution.channels * kFilterTaps);
  sum_over_rows(backend, divide_up(tiles, kWinogradStrip), kWinogradStrip * tile_cost(shape),
                {d_weights, size}, [&](Range strips, Real* sums) {
                  const Range part{strips.begin * kWinogradStrip,
                                   std::min(tiles, strips.end * kWinogradStrip)};
                  const Array<Real> points(kernels.points_size(shape));
                  for_each_block(kernels, shape, part, [&](WinogradBlock block) {
                    kernels.points_gradient(shape, block, x, dy, block.tiles.begin > part.begin,
                                            points.data());
                  });
                  kernels.points_to_filters(shape, points.data(), sums);
                });
}

}  // namespace sampan::cpu::winograd

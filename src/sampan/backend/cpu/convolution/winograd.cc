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

// Filters that do not fit the second-level cache are fetched less often for longer blocks.
Index block_room(const WinogradShape& shape) {
  const bool large = shape.source_channels * shape.target_channels > Index{64} * 64;
  return (large ? 2 : 1) * kWinogradStrip;
}

// Calls work(block) for blocks of those tiles. The scratch memory is optional.
void for_each_block(const WinogradMicrokernels& kernels, const WinogradShape& shape, Range tiles,
                    Real* scratch, FunctionRef<void(WinogradBlock)> work) {
  const Index room = block_room(shape);
  Array<Real> own;
  if (scratch == nullptr) {
    own = Array<Real>(kernels.scratch_size(shape, room));
    scratch = own.data();
  }
  for (Index first = tiles.begin; first < tiles.end; first += room) {
    work({{first, std::min(tiles.end, first + room)}, room, scratch});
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

Index scratch_size(const CpuBackend& backend, const ConvolutionShape& convolution) {
  const auto size = [&](const WinogradShape& shape) {
    return backend.micro.convolution->winograd->scratch_size(shape, block_room(shape));
  };
  return std::max(size(tiled(convolution, false)), size(tiled(convolution, true)));
}

Array<Real> filter_points(const CpuBackend& backend, const ConvolutionShape& convolution,
                          bool transposed, Filters filters) {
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
  return PackCache::get(
      filters.cache, backend,
      {PackCache::kWinograd, transposed ? 1 : 0, convolution.channels, convolution.filters}, make);
}

void convolve(const CpuBackend& backend, const ConvolutionShape& convolution, bool transposed,
              const Real* source, const Real* points, Epilogue epilogue, Real* scratch,
              Real* target) {
  const WinogradMicrokernels& kernels = *backend.micro.convolution->winograd;
  const WinogradShape shape = tiled(convolution, transposed);
  const Index tiles = convolution.samples * shape.tiles_per_image();
  const auto work = [&](Range part) {
    for_each_block(kernels, shape, part, scratch, [&](WinogradBlock block) {
      kernels.convolve(shape, block, source, points, epilogue.bias, epilogue.relu, target);
    });
  };
  scratch != nullptr ? work({0, tiles}) : parallel_ranges(tiles, tile_cost(shape), work);
}

Index points_size(const CpuBackend& backend, const ConvolutionShape& convolution) {
  return backend.micro.convolution->winograd->points_size(tiled(convolution, false));
}

void add_up_points(const CpuBackend& backend, const ConvolutionShape& convolution, const Real* x,
                   const Real* dy, bool accumulate, Real* scratch, Real* d_points) {
  const WinogradMicrokernels& kernels = *backend.micro.convolution->winograd;
  const WinogradShape shape = tiled(convolution, false);
  for_each_block(kernels, shape, {0, convolution.samples * shape.tiles_per_image()}, scratch,
                 [&](WinogradBlock block) {
                   kernels.points_gradient(shape, block, x, dy, accumulate || block.tiles.begin > 0,
                                           d_points);
                 });
}

void points_to_filters(const CpuBackend& backend, const ConvolutionShape& convolution,
                       const Real* d_points, Real* d_weights) {
  backend.micro.convolution->winograd->points_to_filters(tiled(convolution, false), d_points,
                                                         d_weights);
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
                  for_each_block(kernels, shape, part, nullptr, [&](WinogradBlock block) {
                    kernels.points_gradient(shape, block, x, dy, block.tiles.begin > part.begin,
                                            points.data());
                  });
                  kernels.points_to_filters(shape, points.data(), sums);
                });
}

}  // namespace sampan::cpu::winograd

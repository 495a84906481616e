#pragma once

#include "sampan/base/types.h"

// Winograd's F(4 x 4, 3 x 3). A tile of 4 x 4 results costs one product at each of 36 points,
// where the direct sum costs 144.

namespace sampan::cpu {

constexpr Index kWinogradTile = 4;
constexpr Index kWinogradPoints = 36;
// Blocks have room for a multiple of this many tiles.
constexpr Index kWinogradStrip = 24;

// A 3 x 3 convolution at stride 1, over channels-last images.
struct WinogradShape {
  struct Axis {
    Index source = 0;
    Index target = 0;
    Index padding = 0;  // may be negative

    Index tiles() const { return divide_up(target, kWinogradTile); }
  };

  Axis height;
  Axis width;
  Index source_channels = 0;
  Index target_channels = 0;

  Index tiles_per_image() const { return height.tiles() * width.tiles(); }
};

// Weight (target t, source s, kernel element k) is at t * target_stride + s * source_stride + k, or
// + 8 - k if the kernel elements are `reversed`.
struct WinogradFilterLayout {
  Index target_stride = 0;
  Index source_stride = 0;
  bool reversed = false;
};

// Consecutive tiles, counted through all images, and the memory to work on them.
struct WinogradBlock {
  Range tiles;
  Index room = 0;  // in tiles
  Real* scratch = nullptr;
};

struct WinogradMicrokernels {
  // The sizes of filters at the 36 points, and of a block's scratch memory.
  Index (*points_size)(const WinogradShape& shape);
  Index (*scratch_size)(const WinogradShape& shape, Index room);
  // For those source channels.
  void (*filters_to_points)(const WinogradShape& shape, const Real* weights,
                            WinogradFilterLayout layout, Range sources, Real* points);
  // The bias is optional.
  void (*convolve)(const WinogradShape& shape, WinogradBlock block, const Real* source,
                   const Real* points, const Real* bias, bool relu, Real* target);
  // Sets or increases the gradient of the filters at the points.
  void (*points_gradient)(const WinogradShape& shape, WinogradBlock block, const Real* source,
                          const Real* d_target, bool accumulate, Real* d_points);
  // The adjoint of filters_to_points, onto [target channels][source channels][9].
  void (*points_to_filters)(const WinogradShape& shape, const Real* d_points, Real* d_weights);
};

}  // namespace sampan::cpu

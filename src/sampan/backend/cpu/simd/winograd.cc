#include <algorithm>
#include <array>
#include <utility>

#include "sampan/backend/cpu/convolution/winograd_microkernels.h"
#include "sampan/backend/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sampan/backend/cpu/simd/winograd.cc"
#include <hwy/foreach_target.h>

#include "sampan/backend/cpu/simd/pairs-inl.h"
#include "sampan/backend/cpu/simd/tile-inl.h"
#include "sampan/backend/cpu/simd/winograd_transforms-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

constexpr int kSide = 6;
constexpr int kResults = kWinogradTile;
constexpr int kKernelSize = 3;

// At each point, sources are [tiles][source_width]. Targets and filters are panels of
// [tiles or source channels][panel_width].
struct Layout {
  explicit Layout(const WinogradShape& shape, Index tiles = 0)
      : room(tiles),
        sources(shape.source_channels),
        source_width(divide_up(sources, kLanes) * kLanes),
        vectors(divide_up(shape.target_channels, kLanes)),
        panel_width(std::min(kPanelWidth, vectors * kLanes)),
        panels(divide_up(vectors, kPanelVectors)),
        point(odd_lines(room * std::max(source_width, panels * panel_width))),
        filter_point(odd_lines(sources * panels * panel_width)) {}

  // Otherwise the 36 points would crowd into a few of the cache's sets.
  static Index odd_lines(Index items) { return (divide_up(items, kLineItems) | 1) * kLineItems; }

  Index in_panels(Index rows, Index row, Index column) const {
    return ((((column / kPanelWidth) * rows) + row) * panel_width) + (column % kPanelWidth);
  }

  Index room;
  Index sources;
  Index source_width;
  Index vectors;
  Index panel_width;
  Index panels;
  Index point;  // the distance between points
  Index filter_point;
};

// A row of zeros as wide as a tile, for the rows beyond an image. The points follow it.
Index margin(const WinogradShape& shape) {
  return Layout::odd_lines(kSide * std::max(shape.source_channels, shape.target_channels));
}

Index points_size(const WinogradShape& shape) {
  return kWinogradPoints * Layout(shape).filter_point;
}

Index scratch_size(const WinogradShape& shape, Index room) {
  return margin(shape) + (2 * kWinogradPoints * Layout(shape, room).point);
}

// Calls visit(its number in the range, image, first row, first column) for each tile.
template <class Visit>
HWY_INLINE void for_each_tile(const WinogradShape& shape, Range tiles, const Visit& visit) {
  Index image = tiles.begin / shape.tiles_per_image();
  Index y = tiles.begin % shape.tiles_per_image() / shape.width.tiles() * kResults;
  Index x = tiles.begin % shape.width.tiles() * kResults;
  for (Index tile = 0; tile < tiles.size(); ++tile) {
    visit(tile, image, y, x);
    x += kResults;
    if (x < shape.width.target) continue;
    x = 0;
    y += kResults;
    if (y < shape.height.target) continue;
    y = 0;
    ++image;
  }
}

struct Images {
  const Real* data;
  Index height;
  Index width;
  Index channels;
  const Real* zeros;
};

// Transforms the square whose corner is (top, left). place(c) is channel c at the first point.
template <class Transform, class Place>
HWY_INLINE void square_to_points(const Images& images, Index image, Index top, Index left,
                                 Index point, const Place& place) {
  const Index channels = images.channels;
  const Range columns{std::max<Index>(-left, 0), std::min<Index>(images.width - left, kSide)};
  const Real* rows[Transform::kFrom];
  SAMPAN_UNROLL for (int y = 0; y < Transform::kFrom; ++y) {
    const bool inside = top + y >= 0 && top + y < images.height && !columns.empty();
    const Index pixel = (((image * images.height) + top + y) * images.width) + left + columns.begin;
    rows[y] = inside ? images.data + (pixel * channels) : images.zeros;
  }
  for_each_vector(channels, [&](Index c, Index count) SAMPAN_INLINE_LAMBDA {
    Real* out = place(c);
    winograd::along_both_axes<Transform>(
        columns,
        [&](int y, int x) SAMPAN_INLINE_LAMBDA {
          return load(rows[y] + (((x - columns.begin) * channels) + c), count);
        },
        [&](int, int, Vector v) SAMPAN_INLINE_LAMBDA {
          prefetch(out, kLineItems);
          store(v, std::exchange(out, out + point));
        });
  });
}

HWY_NOINLINE void sources_to_points(const WinogradShape& shape, const Layout& layout,
                                    WinogradBlock block, const Real* source, Real* points) {
  const Images images{source, shape.height.source, shape.width.source, shape.source_channels,
                      block.scratch};
  std::fill_n(block.scratch, margin(shape), 0);
  for_each_tile(shape, block.tiles,
                [&](Index tile, Index image, Index y, Index x) SAMPAN_INLINE_LAMBDA {
                  Real* const row = points + (tile * layout.source_width);
                  square_to_points<winograd::CellsToPoints>(images, image, y - shape.height.padding,
                                                            x - shape.width.padding, layout.point,
                                                            [=](Index c) { return row + c; });
                });
}

HWY_NOINLINE void points_to_targets(const WinogradShape& shape, const Layout& layout, Range tiles,
                                    const Real* points, const Real* bias, bool relu, Real* target) {
  const Index channels = shape.target_channels;
  const Index row_items = shape.width.target * channels;
  const Index point = layout.point;
  for_each_tile(
      shape, tiles, [&](Index tile, Index image, Index top, Index left) SAMPAN_INLINE_LAMBDA {
        const Index rows = shape.height.target - top;
        const Index columns = shape.width.target - left;
        Real* const corner =
            target + (((image * shape.height.target) + top) * row_items) + (left * channels);
        for_each_vector(channels, [&](Index c, Index count) SAMPAN_INLINE_LAMBDA {
          const Real* const in = points + layout.in_panels(layout.room, tile, c);
          const Vector shift = load_or_zeros(bias, c, count);
          winograd::along_both_axes<winograd::PointsToResults>(
              {0, kSide},
              [&](int y, int x)
                  SAMPAN_INLINE_LAMBDA { return load(in + (((y * kSide) + x) * point)); },
              [&](int y, int x, Vector v) SAMPAN_INLINE_LAMBDA {
                if (y >= rows || x >= columns) return;
                v += shift;
                prefetch(corner, (y * row_items) + ((x + kResults) * channels) + c);
                store(relu ? at_least(v, 0) : v, corner + (y * row_items) + (x * channels) + c,
                      count);
              });
        });
      });
}

// out = a * b, or out += that. The rows of b and of out are `width` apart.
struct PanelMatmul {
  const Real* a;  // item (r, k) is a[r * stride + k], or a[k * stride + r] if it is transposed
  Index stride;
  const Real* b;
  Index width;
  Index rows;
  Index inner;
  Real* out;
  bool accumulate;
};

template <bool kTransposed, int kRows, int kVectors>
HWY_INLINE void multiply_rows(const PanelMatmul& p, Index first) {
  Tile<kRows, kVectors> tile;
  tile.add_matmul({.a = p.a + (kTransposed ? first : first * p.stride),
                   .row_stride = kTransposed ? 1 : p.stride,
                   .k_stride = kTransposed ? p.stride : 1,
                   .weights = p.b,
                   .inner = p.inner},
                  p.width);
  Real* const out = p.out + (first * p.width);
  tile.write({.columns = kVectors * kLanes,
              .addend = {kTransposed && p.accumulate ? out : nullptr, p.width},
              .out = {out, p.width}});
}

#if SAMPAN_BROADCASTS_PAIRS
// Products where one vector holds the sources and one the targets.

// A block has room for the rows that complete its last strip.
void multiply_square(const PanelMatmul& p) {
  constexpr int kRows = 4;
  static_assert(kWinogradStrip % kRows == 0);
  WeightPair weights[kLanes / 2];
  SAMPAN_UNROLL for (int k = 0; k < kLanes / 2; ++k) {
    weights[k].set(load(p.b + (2 * k * kLanes)), load(p.b + (((2 * k) + 1) * kLanes)));
  }
  const Real* const end = p.a + (p.rows * kLanes);
  Real* out = p.out;
  for (const Real* a = p.a; a < end; a += kRows * kLanes, out += kRows * kLanes) {
    PairSum sums[kRows];
    SAMPAN_UNROLL for (PairSum& sum : sums) sum.clear();
    SAMPAN_UNROLL for (int k = 0; k < kLanes / 2; ++k) {
      SAMPAN_UNROLL for (int r = 0; r < kRows; ++r) sums[r].add(a + (r * kLanes) + (2 * k),
                                                                weights[k]);
    }
    SAMPAN_UNROLL for (int r = 0; r < kRows; ++r) store(sums[r].total(), out + (r * kLanes));
  }
}

void multiply_transposed_square(const PanelMatmul& p) {
  // Each holds half of two neighbouring rows.
  Vector straight[kLanes / 2];
  Vector crossed[kLanes / 2];
  SAMPAN_UNROLL for (int r = 0; r < kLanes / 2; ++r) straight[r] = crossed[r] = zeros();
  for (Index k = 0; k < p.inner; ++k) {
    const Vector b = load(p.b + (k * kLanes));
    const Vector swapped = swap_pairs(b);
    SAMPAN_UNROLL for (int r = 0; r < kLanes / 2; ++r) {
      const Vector items = splat_pair(p.a + (k * kLanes) + (2 * r));
      straight[r] = hn::MulAdd(items, b, straight[r]);
      crossed[r] = hn::MulAdd(items, swapped, crossed[r]);
    }
  }
  Real* const out = p.out;
  const bool accumulate = p.accumulate;
  const auto write = [=](int row, Vector sum) SAMPAN_INLINE_LAMBDA {
    store(accumulate ? sum + load(out + (row * kLanes)) : sum, out + (row * kLanes));
  };
  SAMPAN_UNROLL for (int r = 0; r < kLanes / 2; ++r) {
    write(2 * r, hn::OddEven(swap_pairs(crossed[r]), straight[r]));
    write((2 * r) + 1, hn::OddEven(straight[r], swap_pairs(crossed[r])));
  }
}
#endif

// Takes tall strips while at least a short one remains after them, and then short ones.
template <bool kTransposed, int kVectors>
void multiply_panel(const PanelMatmul p) {
  constexpr int kTall = kVectors == 1 ? 8 : kTileRows;
  constexpr int kShort = 4;
  Index row = 0;
  for (; p.rows - row >= kTall + kShort || p.rows - row == kTall; row += kTall) {
    multiply_rows<kTransposed, kTall, kVectors>(p, row);
  }
  for (; p.rows - row >= kShort; row += kShort)
    multiply_rows<kTransposed, kShort, kVectors>(p, row);
  for (; row < p.rows; ++row) multiply_rows<kTransposed, 1, kVectors>(p, row);
}

template <bool kTransposed, int... kNumbers>
constexpr auto panel_functions(std::integer_sequence<int, kNumbers...> /*numbers*/) {
  return std::array{multiply_panel<kTransposed, kNumbers + 1>...};
}

template <bool kTransposed>
HWY_INLINE void multiply_panels(const Layout& layout, PanelMatmul p, Index b_rows, Index out_rows) {
  static constexpr auto kFunctions =
      panel_functions<kTransposed>(std::make_integer_sequence<int, kPanelVectors>());
#if SAMPAN_BROADCASTS_PAIRS
  if (layout.sources == kLanes && layout.vectors == 1) {
    kTransposed ? multiply_transposed_square(p) : multiply_square(p);
    return;
  }
#endif
  for (Index left = layout.vectors; left > 0; left -= kPanelVectors) {
    kFunctions[std::min<Index>(left, kPanelVectors) - 1](p);
    if (left <= kPanelVectors) break;
    p.b += b_rows * p.width;
    p.out += out_rows * p.width;
  }
}

void convolve(const WinogradShape& shape, WinogradBlock block, const Real* source,
              const Real* filters, const Real* bias, bool relu, Real* target) {
  const Layout layout(shape, block.room);
  // Each point's products take the place of the sources of the point before, which is in cache.
  Real* const products = block.scratch + margin(shape);
  sources_to_points(shape, layout, block, source, products + layout.point);
  for (Index point = 0; point < kWinogradPoints; ++point) {
    Real* const out = products + (point * layout.point);
    multiply_panels<false>(
        layout,
        {out + layout.point, layout.source_width, filters + (point * layout.filter_point),
         layout.panel_width, block.tiles.size(), layout.sources, out, false},
        layout.sources, layout.room);
  }
  points_to_targets(shape, layout, block.tiles, products, bias, relu, target);
}

void points_gradient(const WinogradShape& shape, WinogradBlock block, const Real* source,
                     const Real* d_target, bool accumulate, Real* d_points) {
  const Layout layout(shape, block.room);
  Real* const sources = block.scratch + margin(shape);
  Real* const targets = sources + (kWinogradPoints * layout.point);
  sources_to_points(shape, layout, block, source, sources);
  const Images images{d_target, shape.height.target, shape.width.target, shape.target_channels,
                      block.scratch};
  for_each_tile(shape, block.tiles,
                [&](Index tile, Index image, Index y, Index x) SAMPAN_INLINE_LAMBDA {
                  square_to_points<winograd::ResultsToPoints>(
                      images, image, y, x, layout.point,
                      [&](Index c) { return targets + layout.in_panels(layout.room, tile, c); });
                });
  for (Index point = 0; point < kWinogradPoints; ++point) {
    multiply_panels<true>(
        layout,
        {sources + (point * layout.point), layout.source_width, targets + (point * layout.point),
         layout.panel_width, layout.sources, block.tiles.size(),
         d_points + (point * layout.filter_point), accumulate},
        layout.room, layout.sources);
  }
}

void filters_to_points(const WinogradShape& shape, const Real* weights, WinogradFilterLayout order,
                       Range sources, Real* points) {
  const Layout layout(shape);
  for (Index s = sources.begin; s < sources.end; ++s) {
    for (Index t = 0; t < shape.target_channels; t += kLanes) {
      Real elements[kKernelSize * kKernelSize][kLanes] = {};
      for (Index lane = 0; lane < std::min(kLanes, shape.target_channels - t); ++lane) {
        const Real* from = weights + ((t + lane) * order.target_stride) + (s * order.source_stride);
        SAMPAN_UNROLL for (int k = 0; k < kKernelSize * kKernelSize; ++k) elements[k][lane] =
            from[k];
      }
      Real* const out = points + layout.in_panels(layout.sources, s, t);
      winograd::along_both_axes<winograd::TapsToPoints>(
          {0, kKernelSize},
          [&](int y, int x) SAMPAN_INLINE_LAMBDA {
            const int element = (y * kKernelSize) + x;
            return load(
                elements[order.reversed ? (kKernelSize * kKernelSize) - 1 - element : element]);
          },
          [&](int y, int x, Vector v)
              SAMPAN_INLINE_LAMBDA { store(v, out + (((y * kSide) + x) * layout.filter_point)); });
    }
  }
}

void points_to_filters(const WinogradShape& shape, const Real* d_points, Real* d_weights) {
  const Layout layout(shape);
  for (Index t = 0; t < shape.target_channels; t += kLanes) {
    for (Index s = 0; s < layout.sources; ++s) {
      const Real* const in = d_points + layout.in_panels(layout.sources, s, t);
      Real elements[kKernelSize * kKernelSize][kLanes];
      winograd::along_both_axes<winograd::PointsToTaps>(
          {0, kSide},
          [&](int y, int x)
              SAMPAN_INLINE_LAMBDA { return load(in + (((y * kSide) + x) * layout.filter_point)); },
          [&](int y, int x, Vector v)
              SAMPAN_INLINE_LAMBDA { store(v, elements[(y * kKernelSize) + x]); });
      for (Index lane = 0; lane < std::min(kLanes, shape.target_channels - t); ++lane) {
        Real* const to =
            d_weights + ((((t + lane) * layout.sources) + s) * kKernelSize * kKernelSize);
        SAMPAN_UNROLL for (int k = 0; k < kKernelSize * kKernelSize; ++k) to[k] = elements[k][lane];
      }
    }
  }
}

}  // namespace

extern const WinogradMicrokernels kWinogradKernels{points_size, scratch_size,    filters_to_points,
                                                   convolve,    points_gradient, points_to_filters};

}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

// Convolutions of kernel size 1 over few channels. They pack no images, and their loops over the
// tiles are inlined, since a tile takes only a few hundred cycles.

// Included once for each instruction set.
#if defined(SAMPAN_POINTWISE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SAMPAN_POINTWISE_INL_H
#undef SAMPAN_POINTWISE_INL_H
#else
#define SAMPAN_POINTWISE_INL_H
#endif

#include <algorithm>
#include <array>
#include <utility>

#include "sampan/backend/cpu/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {

// The most channels for which these kernels beat the matmul's.
constexpr Index kNarrowChannels = 32;
constexpr Index kNarrowGradientChannels = 128;
constexpr int kTallRows = 8;

template <int kVectors>
constexpr int kNarrowRows =
    kTallRows * kVectors <= kTileRows * kPanelVectors ? kTallRows : kTileRows;

template <int kVectors>
void pointwise_panel(const Matmul& product, Index column) {
  constexpr int kRows = kNarrowRows<kVectors>;
  const Index rows = product.rows;
  const Index inner = product.inner;
  const Index stride = product.a.stride;
  const Matrix out{product.out.data + column, product.out.stride};
  const Real* const panel = product.packed + (column * inner);
  const Real* const bias = product.bias;
  const bool relu = product.relu;
  for (Index next = 0; next < rows; next += kRows) {
    // The last tile overlaps its neighbour.
    const Index row = std::min(next, rows - kRows);
    const Real* const a = product.a.data + (row * stride);
    Vector sums[kRows][kVectors];
    SAMPAN_UNROLL for (int r = 0; r < kRows; ++r) {
      SAMPAN_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] = zeros();
    }
    for (Index k = 0; k < inner; ++k) {
      Vector w[kVectors];
      SAMPAN_UNROLL for (int v = 0; v < kVectors; ++v) w[v] =
          load(panel + (k * kPanelWidth) + (v * kLanes));
      SAMPAN_UNROLL for (int r = 0; r < kRows; ++r) {
        const Vector item = splat(a[(r * stride) + k]);
        SAMPAN_UNROLL for (int v = 0; v < kVectors; ++v) sums[r][v] =
            hn::MulAdd(item, w[v], sums[r][v]);
      }
    }
    SAMPAN_UNROLL for (int r = 0; r < kRows; ++r) {
      SAMPAN_UNROLL for (int v = 0; v < kVectors; ++v) {
        Vector sum = sums[r][v];
        if (bias != nullptr) sum += load(bias + column + (v * kLanes));
        store(relu ? at_least(sum, 0) : sum, out.data + ((row + r) * out.stride) + (v * kLanes));
      }
    }
  }
}

template <int kRows, int kVectors>
HWY_INLINE void pointwise_gradient_tile(const TransposedMatmul& p, Index row) {
  Tile<kRows, kVectors> tile;
  tile.add_matmul({.a = p.a.data + row,
                   .row_stride = 1,
                   .k_stride = p.a.stride,
                   .weights = p.b.data,
                   .inner = p.inner},
                  p.b.stride);
  Real* const out = p.out.data + (row * p.out.stride);
  tile.write({.columns = kVectors * kLanes,
              .addend = {p.accumulate ? out : nullptr, p.out.stride},
              .out = {out, p.out.stride}});
}

template <int kVectors>
void pointwise_gradient_panel(const TransposedMatmul& product) {
  constexpr int kTall = kNarrowRows<kVectors>;
  constexpr int kShort = 4;
  const TransposedMatmul p = product;
  Index row = 0;
  for (; p.rows - row >= kTall && p.rows - row != kTall + 2; row += kTall) {
    pointwise_gradient_tile<kTall, kVectors>(p, row);
  }
  for (; p.rows - row >= kShort; row += kShort) pointwise_gradient_tile<kShort, kVectors>(p, row);
  for (; row < p.rows; ++row) pointwise_gradient_tile<1, kVectors>(p, row);
}

template <int... kNumbers>
constexpr auto pointwise_panels(std::integer_sequence<int, kNumbers...> /*numbers*/) {
  return std::array{
      std::pair{&pointwise_panel<kNumbers + 1>, &pointwise_gradient_panel<kNumbers + 1>}...};
}

// Both kernels for a panel that begins with so many columns left.
inline auto pointwise_kernels(Index columns) {
  static constexpr auto kPanels =
      pointwise_panels(std::make_integer_sequence<int, kPanelVectors>());
  return kPanels[(std::min(kPanelWidth, columns) / kLanes) - 1];
}

inline bool narrow_pointwise(const Matmul& product) {
  // Rows that stay in the second-level cache for all panels.
  constexpr Index kBlock = 288;
  if (product.inner > kNarrowChannels || product.columns % kLanes != 0 ||
      product.rows < kTallRows) {
    return false;
  }
  const Index blocks = divide_up(product.rows, kBlock);
  for (Index block = 0; block < blocks; ++block) {
    const Index first = product.rows * block / blocks;
    Matmul part = product;
    part.rows = (product.rows * (block + 1) / blocks) - first;
    part.a.data += first * part.a.stride;
    part.out.data += first * part.out.stride;
    for (Index column = 0; column < part.columns; column += kPanelWidth) {
      pointwise_kernels(part.columns - column).first(part, column);
    }
  }
  return true;
}

inline bool narrow_pointwise_gradient(const TransposedMatmul& product) {
  // Of both factors, in the first-level cache.
  constexpr Index kBlockItems = (Index{32} << 10) / sizeof(Real);
  if (product.columns > kNarrowGradientChannels || product.columns % kLanes != 0 ||
      product.inner == 0) {
    return false;
  }
  const Index longest = std::max<Index>(kBlockItems / (product.rows + product.columns), 48);
  const Index length = divide_up(product.inner, divide_up(product.inner, longest));
  for (Index first = 0; first < product.inner; first += length) {
    for (Index column = 0; column < product.columns; column += kPanelWidth) {
      TransposedMatmul part = product;
      part.inner = std::min(length, product.inner - first);
      part.a.data += first * part.a.stride;
      part.b.data += (first * part.b.stride) + column;
      part.out.data += column;
      part.accumulate = product.accumulate || first > 0;
      pointwise_kernels(product.columns - column).second(part);
    }
  }
  return true;
}

}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

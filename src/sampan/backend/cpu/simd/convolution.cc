#include <algorithm>
#include <array>
#include <utility>

#include "sampan/backend/cpu/convolution/microkernels.h"
#include "sampan/backend/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sampan/backend/cpu/simd/convolution.cc"
#include <hwy/foreach_target.h>

#include "sampan/backend/cpu/simd/pairs-inl.h"
#include "sampan/backend/cpu/simd/pointwise-inl.h"
#include "sampan/backend/cpu/simd/small_depthwise-inl.h"
#include "sampan/backend/cpu/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {

extern const WinogradMicrokernels kWinogradKernels;

namespace {

// A block of a panel, and the pixels that meet it, stay in the first-level cache. Sums are rounded
// after each block, so this must not depend on the other sizes.
constexpr Index kKBlock = 160;
// Fewer independent sums than this leave the multipliers waiting.
constexpr int kBusySums = 8;

// Where kCount rows begin. Past the end the last is repeated, so that short tiles need no code of
// their own.
template <int kCount>
HWY_INLINE std::array<const Real*, kCount> starts(const Real* image, std::span<const Index> offsets,
                                                  Index first) {
  std::array<const Real*, kCount> rows;
  SAMPAN_UNROLL for (int r = 0; r < kCount; ++r) {
    rows[r] = image + offsets[std::min(first + r, std::ssize(offsets) - 1)];
  }
  return rows;
}

// Narrow groups make ragged rows common, and their few last items are written faster one by one
// than under a mask.
HWY_INLINE void write_row(const PatchMatmul& p, const Real* sums, Real* row) {
  Index j = 0;
  for (; j + kLanes <= p.columns; j += kLanes) {
    Vector sum = load(sums + j);
    if (p.accumulate) sum += load(row + j);
    if (p.bias != nullptr) sum += load(p.bias + j);
    store(p.out.relu ? at_least(sum, 0) : sum, row + j);
  }
  for (; j < p.columns; ++j) {
    Real sum = p.accumulate ? sums[j] + row[j] : sums[j];
    if (p.bias != nullptr) sum += p.bias[j];
    row[j] = p.out.relu && sum < 0 ? 0 : sum;
  }
}

// `p` is cut down to one panel and one block of K.
template <int kVectors>
void multiply_panel(const PatchMatmul& p) {
  constexpr int kRows = kNarrowRows<kVectors>;
  constexpr Index kWidth = kVectors * kLanes;
  const Index rows = std::ssize(p.a.rows);
  Real* const out = p.out.data;
  const Real* const bias = p.bias;
  for (Index first = 0; first < rows; first += kRows) {
    const Index* const targets = p.out.rows + first;
    Tile<kRows, kVectors> tile;
    tile.add_matmul(starts<kRows>(p.a.image, p.a.rows, first), p.a.columns.data(), p.packed,
                    std::ssize(p.a.columns));
    if (first + kRows <= rows && p.columns == kWidth) {
      if (p.accumulate) {
        tile.each([=](Vector& sum, int r, Index j)
                      SAMPAN_INLINE_LAMBDA { sum += load(out + targets[r] + j); });
      }
      if (bias != nullptr) {
        tile.each([=](Vector& sum, int, Index j) SAMPAN_INLINE_LAMBDA { sum += load(bias + j); });
      }
      if (p.out.relu) tile.relu();
      tile.each([=](Vector& sum, int r, Index j)
                    SAMPAN_INLINE_LAMBDA { store(sum, out + targets[r] + j); });
      continue;
    }
    Real sums[kRows * kWidth];
    tile.write({.columns = kWidth, .out = {sums, kWidth}});
    for (Index r = 0; r < std::min<Index>(kRows, rows - first); ++r) {
      write_row(p, sums + (r * kWidth), out + targets[r]);
    }
  }
}

template <int... kNumbers>
constexpr auto panel_functions(std::integer_sequence<int, kNumbers...> /*numbers*/) {
  return std::array{multiply_panel<kNumbers + 1>...};
}

constexpr auto kPanelFunctions = panel_functions(std::make_integer_sequence<int, kPanelVectors>());

#if SAMPAN_BROADCASTS_PAIRS
// For one block of K and one vector of filters. It takes the channels in twos.
void multiply_by_pairs(const PatchMatmul& product) {
  const PatchMatmul p = product;
  const Index inner = std::ssize(p.a.columns);
  const Index pairs = inner / p.kernel_size / 2 * p.kernel_size;
  WeightPair weights[kKBlock / 2];
  Index offsets[kKBlock / 2];
  for (Index i = 0; i < pairs; ++i) {
    const Index k = i + (i / p.kernel_size * p.kernel_size);
    offsets[i] = p.a.columns[k];
    weights[i].set(load(p.packed + (k * kPanelWidth)),
                   load(p.packed + ((k + p.kernel_size) * kPanelWidth)));
  }
  const Vector bias = load_or_zeros(p.bias, 0, kLanes);
  const Index count = std::ssize(p.a.rows);
  for (Index first = 0; first < count; first += kBusySums) {
    const auto rows = starts<kBusySums>(p.a.image, p.a.rows, first);
    PairSum sums[kBusySums];
    SAMPAN_UNROLL for (PairSum& sum : sums) sum.clear();
    for (Index i = 0; i < pairs; ++i) {
      SAMPAN_UNROLL for (int r = 0; r < kBusySums; ++r) sums[r].add(rows[r] + offsets[i],
                                                                    weights[i]);
    }
    for (Index k = 2 * pairs; k < inner; ++k) {
      const Vector w = load(p.packed + (k * kPanelWidth));
      SAMPAN_UNROLL for (int r = 0; r < kBusySums; ++r) sums[r].add(rows[r][p.a.columns[k]], w);
    }
    SAMPAN_UNROLL for (int r = 0; r < kBusySums; ++r) {
      const Vector sum = sums[r].total() + bias;
      if (first + r < count)
        store(p.out.relu ? at_least(sum, 0) : sum, p.out.data + p.out.rows[first + r]);
    }
  }
}
#endif

void multiply(const PatchMatmul& p) {
  const Index inner = std::ssize(p.a.columns);
#if SAMPAN_BROADCASTS_PAIRS
  if (p.kernel_size > 0 && p.columns == kLanes && inner <= kKBlock && !p.accumulate &&
      !p.panels.empty()) {
    multiply_by_pairs(p);
    return;
  }
#endif
  const Index blocks = std::max<Index>(1, divide_up(inner, kKBlock));
  for (Index panel = p.panels.begin; panel < p.panels.end; ++panel) {
    const Index column = panel * kPanelWidth;
    PatchMatmul part = p;
    part.columns = std::min(kPanelWidth, p.columns - column);
    part.out.data += column;
    if (part.bias != nullptr) part.bias += column;
    for (Index block = 0; block < blocks; ++block) {
      const Range span{inner * block / blocks, inner * (block + 1) / blocks};
      part.a.columns = p.a.columns.subspan(span.begin, span.size());
      part.packed = p.packed + (column * inner) + (span.begin * kPanelWidth);
      part.out.relu = p.out.relu && block == blocks - 1;
      kPanelFunctions[(part.columns - 1) / kLanes](part);
      part.bias = nullptr;
      part.accumulate = true;
    }
  }
}

void depthwise(const Patches& a, Index channels, const Real* filters, const Real* bias,
               ScatteredRows out) {
  const Index rows = std::ssize(a.rows);
  const std::span<const Index> elements = a.columns;
  for (Index first = 0; first < rows; first += kBusySums) {
    const auto pixels = starts<kBusySums>(a.image, a.rows, first);
    for_each_vector(channels, [&](Index c, Index count) SAMPAN_INLINE_LAMBDA {
      Vector sums[kBusySums];
      const Vector start = load_or_zeros(bias, c, count);
      SAMPAN_UNROLL for (Vector& sum : sums) sum = start;
      Index weight = c;
      for (const Index element : elements) {
        const Vector w = load(filters + weight, count);
        SAMPAN_UNROLL for (int r = 0; r < kBusySums; ++r) {
          sums[r] = hn::MulAdd(load(pixels[r] + (element + c), count), w, sums[r]);
        }
        weight += channels;
      }
      SAMPAN_UNROLL for (int r = 0; r < kBusySums; ++r) {
        if (out.relu) sums[r] = at_least(sums[r], 0);
        if (first + r < rows) store(sums[r], out.data + out.rows[first + r] + c, count);
      }
    });
  }
}

void depthwise_gradient(const Patches& a, Index channels, const Real* dy, Real* d_filters) {
  // As many as leave a register for each one's address.
  constexpr int kElements = 9;
  const Index kernel_size = std::ssize(a.columns);
  const std::span<const Index> pixels = a.rows;
  for (Index first = 0; first < kernel_size; first += kElements) {
    for_each_vector(channels, [&](Index c, Index count) SAMPAN_INLINE_LAMBDA {
      const auto inputs = starts<kElements>(a.image + c, a.columns, first);
      Vector sums[kElements];
      SAMPAN_UNROLL for (Vector& sum : sums) sum = zeros();
      Index item = c;
      for (const Index pixel : pixels) {
        const Vector g = load(dy + item, count);
        SAMPAN_UNROLL for (int k = 0; k < kElements; ++k) {
          sums[k] = hn::MulAdd(load(inputs[k] + pixel, count), g, sums[k]);
        }
        item += channels;
      }
      SAMPAN_UNROLL for (int k = 0; k < kElements; ++k) {
        if (first + k < kernel_size)
          add_to(sums[k], d_filters + ((first + k) * channels) + c, count);
      }
    });
  }
}

constexpr ConvolutionMicrokernels kKernels{multiply,
                                           depthwise,
                                           depthwise_gradient,
                                           small_depthwise,
                                           small_depthwise_gradient,
                                           small_depthwise_transposed,
                                           narrow_pointwise,
                                           narrow_pointwise_gradient,
                                           &kWinogradKernels};

}  // namespace
}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
SAMPAN_EXPORT_KERNELS(ConvolutionMicrokernels)
#endif

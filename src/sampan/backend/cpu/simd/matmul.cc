#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "sampan/backend/cpu/microkernels.h"
#include "sampan/backend/cpu/simd/targets.h"
#include "sampan/base/buffer.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sampan/backend/cpu/simd/matmul.cc"
#include <hwy/foreach_target.h>

#include "sampan/backend/cpu/simd/panels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

// In a transposed product, so many items of packed panels are reused from the second-level cache by
// up to so many strips.
constexpr Index kGroupItems = (Index{256} << 10) / sizeof(Real);
constexpr Index kMostStrips = 128;

HWY_INLINE void transpose_square(ConstMatrix in, Matrix out) {
  Vector rows[kLanes];
  SAMPAN_UNROLL for (int r = 0; r < kLanes; ++r) rows[r] = load(in.data + (r * in.stride));
  transpose_vectors(rows);
  SAMPAN_UNROLL for (int r = 0; r < kLanes; ++r) store(rows[r], out.data + (r * out.stride));
}

void transpose(ConstMatrix in, Index rows, Index columns, Matrix out) {
  if (rows < kLanes || columns < kLanes) {
    reference_kernels<MatmulMicrokernels>()->transpose(in, rows, columns, out);
    return;
  }
  constexpr Index kBand = 64;
  for (Index band = 0; band < rows; band += kBand) {
    for (Index column = 0; column < columns; column += kLanes) {
      for (Index row = band; row < std::min(rows, band + kBand); row += kLanes) {
        // The last squares overlap their neighbours.
        const Index r = std::min(row, rows - kLanes);
        const Index c = std::min(column, columns - kLanes);
        transpose_square({in.data + (r * in.stride) + c, in.stride},
                         {out.data + (c * out.stride) + r, out.stride});
      }
    }
  }
}

Index packed_size(Index inner, Index columns) {
  return divide_up(columns, kPanelWidth) * kPanelWidth * inner;
}

// Packs [inner][columns] into whole panels. It takes a few rows at a time, so that both reads and
// writes cover runs of cache lines.
void pack_panels(ConstMatrix in, Index inner, Index columns, Real* packed) {
  constexpr Index kBand = 4;
  for (Index band = 0; band < inner; band += kBand) {
    for (Index first = 0; first < columns; first += kPanelWidth) {
      for (Index k = band; k < std::min(inner, band + kBand); ++k) {
        const Real* from = in.data + (k * in.stride) + first;
        Real* to = packed + (first * inner) + (k * kPanelWidth);
        if (first + kPanelWidth <= columns) {
          SAMPAN_UNROLL for (Index j = 0; j < kPanelWidth; j += kLineItems)
              prefetch(from, (kBand * in.stride) + j);
          SAMPAN_UNROLL for (Index j = 0; j < kPanelWidth; j += kLanes)
              store(load(from + j), to + j);
          continue;
        }
        for (Index j = 0; j < kPanelWidth; j += kLanes) {
          const Index count = std::min(kLanes, columns - first - j);
          store(count > 0 ? load(from + j, count) : zeros(), to + j);
        }
      }
    }
  }
}

void pack(ConstMatrix weights, bool transposed, Index inner, Index columns, Range panels,
          Real* packed) {
  const Range span{panels.begin * kPanelWidth, std::min(columns, panels.end * kPanelWidth)};
  if (span.empty() || inner == 0) return;
  if (!transposed) {
    pack_panels({weights.data + span.begin, weights.stride}, inner, span.size(),
                packed + (span.begin * inner));
    return;
  }
  for (Index first = span.begin; first < span.end; first += kPanelWidth) {
    const Index width = std::min(kPanelWidth, span.end - first);
    Real* panel = packed + (first * inner);
    if (width < kPanelWidth) std::fill_n(panel, inner * kPanelWidth, 0);
    transpose({weights.data + (first * weights.stride), weights.stride}, width, inner,
              {panel, kPanelWidth});
  }
}

// Packs [inner][width] into strips of [inner][kTileRows].
void pack_strips(ConstMatrix in, Index inner, Index width, Real* packed) {
  constexpr Index kBand = 4;
  for (Index band = 0; band < inner; band += kBand) {
    const Index end = std::min(inner, band + kBand);
    Index first = 0;
    for (; first + kTileRows <= width; first += kTileRows) {
      for (Index k = band; k < end; ++k) {
        const Real* from = in.data + (k * in.stride) + first;
        prefetch(from, kBand * in.stride);
        std::memcpy(packed + (first * inner) + (k * kTileRows), from, kTileRows * sizeof(Real));
      }
    }
    for (Index r = first; r < width; ++r) {
      for (Index k = band; k < end; ++k)
        packed[(first * inner) + (k * kTileRows) + r - first] = in.data[(k * in.stride) + r];
    }
  }
}

// A row of ones times the panels.
void sum_panels(TileFactors factors, Index columns, bool accumulate, Real* sums) {
  static constexpr Real kOne = 1;
  factors.a = &kOne;
  factors.k_stride = 0;
  multiply_strip(
      1, factors,
      {.columns = columns, .addend = {accumulate ? sums : nullptr, 0}, .out = {sums, 0}});
}

// One block of K and of rows. `strips` and `panels` are scratch.
void multiply_transposed_block(const TransposedMatmul& p, Range inner, Range rows, Index group,
                               Real* strips, Real* panels) {
  const bool accumulate = p.accumulate || inner.begin > 0;
  const TileResult whole{.addend = {accumulate ? p.out.data : nullptr, p.out.stride}, .out = p.out};
  TileFactors factors{.row_stride = 1,
                      .k_stride = kTileRows,
                      .weights = panels,
                      .panel_stride = inner.size() * kPanelWidth,
                      .inner = inner.size()};
  pack_strips({p.a.data + (inner.begin * p.a.stride) + rows.begin, p.a.stride}, inner.size(),
              rows.size(), strips);
  for (Index first = 0; first < p.columns; first += group) {
    const Index columns = std::min(group, p.columns - first);
    pack_panels({p.b.data + (inner.begin * p.b.stride) + first, p.b.stride}, inner.size(), columns,
                panels);
    if (p.column_sums != nullptr && rows.begin == 0)
      sum_panels(factors, columns, accumulate, p.column_sums + first);
    for (Index row = rows.begin; row < rows.end; row += kTileRows) {
      factors.a = strips + ((row - rows.begin) * inner.size());
      multiply_strip(std::min<Index>(kTileRows, rows.end - row), factors,
                     part_of(whole, row, first, columns));
    }
  }
}

void multiply_transposed(const TransposedMatmul& p) {
  if (p.inner == 0 || p.columns == 0) {
    reference_kernels<MatmulMicrokernels>()->multiply_transposed(p);
    return;
  }
  const Index k_block = even_part(p.inner, kKBlock);
  const Index row_block = even_part(divide_up(p.rows, kTileRows), kMostStrips) * kTileRows;
  const Index group =
      even_part(divide_up(p.columns, kPanelWidth), kGroupItems / kKBlock / kPanelWidth) *
      kPanelWidth;
  const Buffer scratch(k_block * (group + row_block), sizeof(Real));
  auto* panels = static_cast<Real*>(scratch.data());
  for (Index k = 0; k < p.inner; k += k_block) {
    Index row = 0;
    do {
      multiply_transposed_block(p, {k, std::min(p.inner, k + k_block)},
                                {row, std::min(p.rows, row + row_block)}, group,
                                panels + (k_block * group), panels);
      row += row_block;
    } while (row < p.rows);
  }
}

constexpr MatmulMicrokernels kKernels{kPanelWidth,        packed_size,         pack,
                                      multiply_panels<1>, multiply_transposed, transpose};

}  // namespace
}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
SAMPAN_EXPORT_KERNELS(MatmulMicrokernels)
#endif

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

// A transposed product packs so many columns of b at a time, and multiplies them by up to so many
// strips. All of these stay in the second-level cache.
constexpr Index kGroupColumns = 64;
constexpr Index kMostStrips = 48;
constexpr Index kLongestInPlace = 256;

HWY_INLINE void transpose_square(ConstMatrix in, Matrix out) {
  Vector rows[kLanes];
  SAMPAN_UNROLL for (int r = 0; r < kLanes; ++r) rows[r] = load(in.data + (r * in.stride));
  transpose_vectors(rows);
  SAMPAN_UNROLL for (int r = 0; r < kLanes; ++r) store(rows[r], out.data + (r * out.stride));
}

// Three rows, such as the planes of a colour image.
void interleave_three(ConstMatrix in, Index columns, Real* out) {
  for (Index column = 0; column < columns; column += kLanes) {
    const Index c = std::min(column, columns - kLanes);
    hn::StoreInterleaved3(load(in.data + c), load(in.data + in.stride + c),
                          load(in.data + (2 * in.stride) + c), kTag, out + (3 * c));
  }
}

void transpose(ConstMatrix in, Index rows, Index columns, Matrix out) {
  if (rows == 3 && out.stride == 3 && columns >= kLanes) {
    interleave_three(in, columns, out.data);
    return;
  }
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

// How far the last columns are followed by zeros. A tile reads no vector beyond them.
enum class Padding : char { kVector, kPanel };

// Packs [inner][columns] into panels. It takes a few rows at a time, so that both reads and
// writes cover runs of cache lines.
void pack_panels(ConstMatrix in, Index inner, Index columns, Real* packed, Padding padding) {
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
          if (count <= 0 && padding == Padding::kVector) break;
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
                packed + (span.begin * inner), Padding::kPanel);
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

// Packs rows of a whole group of columns. As the lookahead of a tile, it does so between the tile's
// products, which hide the wait for memory.
class GroupPacker {
 public:
  // It packs a row in each `interval` turns of the tile.
  GroupPacker(ConstMatrix in, Index inner, Real* packed, Index interval)
      : in_(in), out_(packed), panel_stride_(inner * kPanelWidth), interval_(interval) {}

  GroupPacker from_row(Index row) const {
    GroupPacker later = *this;
    later.in_.data += row * in_.stride;
    later.out_ += row * kPanelWidth;
    return later;
  }

  HWY_INLINE void fetch() {
    if (++turns_ < interval_) return;
    turns_ = 0;
    pack_row();
  }

  HWY_INLINE void pack_row() {
    constexpr Index kRowsAhead = 6;
    const Real* const row = in_.data + (packed_ * in_.stride);
    Real* const out = out_ + (packed_ * kPanelWidth);
    SAMPAN_UNROLL for (Index j = 0; j < kGroupColumns; j += kLineItems)
        prefetch(row, (kRowsAhead * in_.stride) + j);
    SAMPAN_UNROLL for (Index j = 0; j < kGroupColumns; j += kLanes)
        store(load(row + j), out + (j / kPanelWidth * panel_stride_) + (j % kPanelWidth));
    ++packed_;
  }

 private:
  ConstMatrix in_;
  Real* out_;
  Index panel_stride_;
  Index interval_;
  Index turns_ = 0;
  Index packed_ = 0;
};

// A whole tile. Its strip is packed, unless it lies in place with that stride.
template <bool kInPlace, class Ahead>
HWY_NOINLINE void multiply_whole_tile(const TileFactors& factors, const Real* panel,
                                      const TileResult& result, const Ahead& ahead) {
  Tile<kTileRows, kPanelVectors>::prefetch_for(result);
  Tile<kTileRows, kPanelVectors> tile;
  tile.add_matmul({.a = factors.a,
                   .row_stride = 1,
                   .k_stride = kInPlace ? factors.k_stride : kTileRows,
                   .weights = panel,
                   .inner = factors.inner},
                  kPanelWidth, ahead);
  tile.write(result);
}

// All the strips of `rows` times a group, while the group at `next`, if any, is packed to `spare`.
template <bool kInPlace>
void multiply_group(Index rows, TileFactors factors, const TileResult& result, ConstMatrix next,
                    Real* spare) {
  const Index inner = factors.inner;
  // The packing is spread over most of the tiles.
  const Index tiles = rows / kTileRows * (kGroupColumns / kPanelWidth);
  const Index interval = std::max<Index>(tiles * 3 / 4 / kUnrolledRows, 1);
  const Index share = inner / kUnrolledRows / interval;
  const GroupPacker packer(next, inner, spare, interval);
  Index packed = next.data != nullptr ? 0 : inner;
  for (Index row = 0; row < rows;
       row += kTileRows, factors.a += kTileRows * (kInPlace ? 1 : inner)) {
    if (result.columns < kGroupColumns || row + kTileRows > rows) {
      multiply_strip(std::min<Index>(kTileRows, rows - row), factors,
                     part_of(result, row, 0, result.columns));
      continue;
    }
    for (Index first = 0; first < kGroupColumns; first += kPanelWidth) {
      const Real* panel = factors.weights + (first * inner);
      const TileResult tile = part_of(result, row, first, kPanelWidth);
      if (packed < inner && packed + share <= inner) {
        multiply_whole_tile<kInPlace>(factors, panel, tile, packer.from_row(packed));
        packed += share;
      } else {
        multiply_whole_tile<kInPlace>(factors, panel, tile, NoLookahead());
      }
    }
  }
  for (; packed < inner; ++packed) packer.from_row(packed).pack_row();
}

// One block of K and of rows. `strips`, and one or two groups of `panels`, are scratch.
void multiply_transposed_block(const TransposedMatmul& p, Range inner, Range rows, Real* strips,
                               Real* panels) {
  const bool accumulate = p.accumulate || inner.begin > 0;
  const TileResult whole{.addend = {accumulate ? p.out.data : nullptr, p.out.stride}, .out = p.out};
  const Real* const b = p.b.data + (inner.begin * p.b.stride);
  Real* spare = panels + (inner.size() * kGroupColumns);
  const ConstMatrix a{p.a.data + (inner.begin * p.a.stride) + rows.begin, p.a.stride};
  // Packing does not pay for short rows that only one or two tiles read.
  const bool in_place = p.columns <= 2 * kPanelWidth && a.stride <= kLongestInPlace;
  if (!in_place) pack_strips(a, inner.size(), rows.size(), strips);
  for (Index first = 0; first < p.columns; first += kGroupColumns) {
    const Index columns = std::min(kGroupColumns, p.columns - first);
    if (first == 0 || columns < kGroupColumns)
      pack_panels({b + first, p.b.stride}, inner.size(), columns, panels, Padding::kVector);
    const TileFactors factors{.a = in_place ? a.data : strips,
                              .row_stride = 1,
                              .k_stride = in_place ? a.stride : kTileRows,
                              .weights = panels,
                              .panel_stride = inner.size() * kPanelWidth,
                              .inner = inner.size()};
    if (p.column_sums != nullptr && rows.begin == 0)
      sum_panels(factors, columns, accumulate, p.column_sums + first);
    const Index next = first + kGroupColumns;
    const bool packs_next = next + kGroupColumns <= p.columns;
    (in_place ? multiply_group<true>
              : multiply_group<false>)(rows.size(), factors,
                                       part_of(whole, rows.begin, first, columns),
                                       {packs_next ? b + next : nullptr, p.b.stride}, spare);
    if (packs_next) std::swap(panels, spare);
  }
}

void multiply_transposed(const TransposedMatmul& p) {
  if (p.inner == 0 || p.columns == 0) {
    reference_kernels<MatmulMicrokernels>()->multiply_transposed(p);
    return;
  }
  const Index k_block = even_part(p.inner, kKBlock);
  const Index row_block = even_part(divide_up(p.rows, kTileRows), kMostStrips) * kTileRows;
  // Only a second whole group is packed ahead.
  const Index packed_columns = (p.columns >= 2 * kGroupColumns ? 2 : 1) * kGroupColumns;
  const Buffer scratch(k_block * (packed_columns + row_block), sizeof(Real));
  auto* panels = static_cast<Real*>(scratch.data());
  for (Index k = 0; k < p.inner; k += k_block) {
    Index row = 0;
    do {
      multiply_transposed_block(p, {k, std::min(p.inner, k + k_block)},
                                {row, std::min(p.rows, row + row_block)},
                                panels + (k_block * packed_columns), panels);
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

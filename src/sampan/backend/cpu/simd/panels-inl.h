// Rows times panels of packed weights, cut into tiles and into blocks that fit the caches.

// Included once for each instruction set.
#if defined(SAMPAN_PANELS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SAMPAN_PANELS_INL_H
#undef SAMPAN_PANELS_INL_H
#else
#define SAMPAN_PANELS_INL_H
#endif

#include <algorithm>
#include <array>
#include <utility>

#include "sampan/backend/cpu/simd/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {

// The packed weights that are reused from the second-level cache, in items.
constexpr Index kGroupItems = (Index{256} << 10) / sizeof(Real);
// Sums are rounded after each block of K, so this must not depend on the other sizes.
constexpr Index kKBlock = 512;
constexpr Index kRowBlock = 64 * kTileRows;
// Up to this many rows stay in cache while the weights stream past, a panel at a time.
constexpr Index kFewRows = 16 * kTileRows;
// Fewer independent sums than this leave the multipliers waiting.
constexpr int kBusySums = 8;

// The size of the fewest equal parts of `size` that are at most `limit`.
constexpr Index even_part(Index size, Index limit) {
  return size <= limit ? size : divide_up(size, divide_up(size, limit));
}

// Rows cut into strips of at most kTileRows and of nearly equal height, since a short one is slow.
class Strips {
 public:
  explicit Strips(Range rows)
      : first_(rows.begin),
        count_(divide_up(rows.size(), kTileRows)),
        height_(rows.size() / std::max<Index>(count_, 1)),
        taller_(rows.size() - (height_ * count_)) {}

  Index count() const { return count_; }
  Range operator[](Index strip) const { return {start(strip), start(strip + 1)}; }

 private:
  Index start(Index strip) const { return first_ + (strip * height_) + std::min(strip, taller_); }

  Index first_;
  Index count_;
  Index height_;
  Index taller_;
};

// Below, kPacking is the number of weights in each packed Real: see Tile::add_matmul.
template <int kPacking, int kRows, int kVectors>
void multiply_tile(const TileFactors& factors, const TileResult& result) {
  Tile<kRows, kVectors>::prefetch_for(result);
  Tile<kRows, kVectors> tile;
  tile.template add_matmul<kPacking>(factors);
  tile.write(result);
}

using TileFunction = void (*)(const TileFactors&, const TileResult&);

template <int kPacking, int... kNumbers>
constexpr auto panel_tiles(std::integer_sequence<int, kNumbers...> /*numbers*/) {
  return std::array<TileFunction, sizeof...(kNumbers)>{
      multiply_tile<kPacking, (kNumbers / kPanelVectors) + 1, (kNumbers % kPanelVectors) + 1>...};
}

// By rows, then by vectors.
template <int kPacking>
constexpr auto kPanelTiles =
    panel_tiles<kPacking>(std::make_integer_sequence<int, kTileRows * kPanelVectors>());

// A tile of very few rows spans several panels, to have enough sums.
constexpr int panels_for(Index rows) {
  return static_cast<int>(divide_up(kBusySums, rows * kPanelVectors));
}

template <int kPacking, int kRows>
constexpr TileFunction kWideTile =
    multiply_tile<kPacking, kRows, panels_for(kRows) * kPanelVectors>;
template <int kPacking>
constexpr std::array<TileFunction, 3> kWideTiles{kWideTile<kPacking, 1>, kWideTile<kPacking, 2>,
                                                 kWideTile<kPacking, 3>};

HWY_INLINE TileResult part_of(TileResult result, Index row, Index column, Index columns) {
  result.columns = columns;
  result.out.data += (row * result.out.stride) + column;
  if (result.addend.data != nullptr) result.addend.data += (row * result.addend.stride) + column;
  if (result.bias != nullptr) result.bias += column;
  return result;
}

// At most kTileRows rows, times all the panels of `result`.
template <int kPacking = 1>
HWY_INLINE void multiply_strip(Index rows, TileFactors factors, const TileResult& result) {
  const Real* const weights = factors.weights;
  Index panel = 0;
  if (rows * kPanelVectors < kBusySums) {
    const Index panels = panels_for(rows);
    for (; (panel + panels) * kPanelWidth <= result.columns; panel += panels) {
      factors.weights = weights + (panel * factors.panel_stride);
      kWideTiles<kPacking>[rows - 1](factors,
                                     part_of(result, 0, panel * kPanelWidth, panels * kPanelWidth));
    }
  }
  for (; panel * kPanelWidth < result.columns; ++panel) {
    const Index columns = std::min(kPanelWidth, result.columns - (panel * kPanelWidth));
    factors.weights = weights + (panel * factors.panel_stride);
    kPanelTiles<kPacking>[((rows - 1) * kPanelVectors) + ((columns - 1) / kLanes)](
        factors, part_of(result, 0, panel * kPanelWidth, columns));
  }
}

template <int kPacking>
using PanelLookahead = Lookahead<kPanelWidth * sizeof(Real) / kPacking>;

template <int kPacking, int kRows>
void multiply_tile_ahead(const TileFactors& factors, const TileResult& result,
                         PanelLookahead<kPacking> ahead) {
  Tile<kRows, kPanelVectors>::prefetch_for(result);
  Tile<kRows, kPanelVectors> tile;
  tile.template add_matmul<kPacking>(factors, kPanelWidth / kPacking, ahead);
  tile.write(result);
}

// As multiply_strip, for 4 to kTileRows rows and whole panels.
template <int kPacking>
HWY_INLINE void multiply_strip_ahead(Index rows, TileFactors factors, const TileResult& result,
                                     PanelLookahead<kPacking> ahead) {
  static constexpr std::array kTiles{multiply_tile_ahead<kPacking, 4>,
                                     multiply_tile_ahead<kPacking, 5>,
                                     multiply_tile_ahead<kPacking, kTileRows>};
  for (Index first = 0; first < result.columns; first += kPanelWidth) {
    kTiles[rows - 4](factors, part_of(result, 0, first, kPanelWidth), ahead);
    factors.weights += factors.panel_stride;
  }
}

template <int kPacking>
void multiply_block(const Matmul& p, Range rows, Range panels, bool more_panels) {
  const Index first = panels.begin * kPanelWidth;
  const Index columns = std::min(p.columns, panels.end * kPanelWidth) - first;
  const Strips strips(rows);
  const Index block = even_part(p.inner, kKBlock);
  TileResult result{.addend = p.addend, .bias = p.bias, .out = p.out};
  Index k = 0;
  do {
    TileFactors factors{.row_stride = p.a.stride,
                        .weights = p.packed + (((first * p.inner) + (k * kPanelWidth)) / kPacking),
                        .panel_stride = p.inner * kPanelWidth / kPacking,
                        .inner = std::min(block, p.inner - k)};
    result.relu = p.relu && k + block >= p.inner;
    // After the last block of K comes the first of the next panels.
    const Index next = k + block < p.inner ? block : (panels.size() * p.inner) - k;
    const bool fetches =
        !p.stepwise && (more_panels || k + block < p.inner) && columns % kPanelWidth == 0;
    for (Index strip = 0; strip < strips.count(); ++strip) {
      const Range own = strips[strip];
      const TileResult part = part_of(result, own.begin, first, columns);
      factors.a = p.a.data + (own.begin * p.a.stride) + k;
      if (!fetches || own.size() < 4) {
        multiply_strip<kPacking>(own.size(), factors, part);
      } else {
        multiply_strip_ahead<kPacking>(own.size(), factors, part,
                                       {next * kPanelWidth * Index{sizeof(Real)} / kPacking,
                                        factors.inner, strip, strips.count()});
      }
    }
    result = {.addend = {p.out.data, p.out.stride}, .out = p.out};
    k += block;
  } while (k < p.inner);
}

template <int kPacking>
void multiply_panels(const Matmul& p, Range panels) {
  if (p.rows == 0 || panels.empty()) return;
  const Index panel_items =
      std::max<Index>(1, even_part(p.inner, kKBlock)) * kPanelWidth / kPacking;
  const Index group =
      p.rows <= kFewRows ? panels_for(p.rows) : std::clamp<Index>(kGroupItems / panel_items, 1, 64);
  const Index groups = divide_up(panels.size(), group);
  const Index block = even_part(p.rows, kRowBlock);
  for (Index row = 0; row < p.rows; row += block) {
    for (Index i = 0; i < groups; ++i) {
      const Index panel = panels.begin + ((p.backwards ? groups - 1 - i : i) * group);
      multiply_block<kPacking>(p, {row, std::min(p.rows, row + block)},
                               {panel, std::min(panels.end, panel + group)},
                               panel + group < panels.end);
    }
  }
}

}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

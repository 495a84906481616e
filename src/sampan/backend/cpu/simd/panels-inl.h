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
#include "sampan/backend/read_ahead.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {

// Sums are rounded after each block of K, so this must not depend on the other sizes.
constexpr Index kKBlock = 512;
// So many rows stay in the second-level cache while the weights stream past, a panel at a time.
constexpr Index kRowBlock = 24 * kTileRows;
constexpr Index kShortInner = 96;
constexpr Index kRunItems = 1024;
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

// In a loop the weights are in cache already, so each tile fetches some of the next step's rows.
template <Index kRowBytes>
class StepLookahead {
 public:
  // For panels of `rows` rows.
  StepLookahead(ReadAhead& wanted, Index rows)
      : wanted_(&wanted), turns_(std::max<Index>(rows / kUnrolledRows, 1)) {}

  void start(Address panel, Index /*strip*/) {
    const ReadAhead::Bytes bytes = wanted_->take(turns_ * kMostPerTurn);
    address_ = bytes.size > 0 ? bytes.address : panel;
    step_ = divide_up(bytes.size, kLines * turns_);
  }

  HWY_INLINE void fetch() {
    SAMPAN_UNROLL for (Index line = 0; line < kLines; ++line, address_ += step_) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      __builtin_prefetch(reinterpret_cast<const void*>(address_), 0, 2);
    }
  }

 private:
  // About what one core gets from memory in that time.
  static constexpr Index kMostPerTurn = kUnrolledRows * kRowBytes / 8;
  static constexpr Index kLines = divide_up(kMostPerTurn, kLineBytes);

  ReadAhead* wanted_;
  Index turns_;
  Index step_ = 0;
  Address address_ = 0;
};

// For a whole panel, and an `a` whose rows are contiguous.
template <int kPacking, int kRows, class Ahead>
HWY_NOINLINE void multiply_tile_ahead(const TileFactors& factors, const TileResult& result,
                                      const Ahead& ahead) {
  Tile<kRows, kPanelVectors>::prefetch_for(result);
  Tile<kRows, kPanelVectors> tile;
  tile.template add_matmul<kPacking>({.a = factors.a,
                                      .row_stride = factors.row_stride,
                                      .weights = factors.weights,
                                      .inner = factors.inner},
                                     kPanelWidth / kPacking, ahead);
  tile.write(result);
}

// All the strips times one whole panel, while they fetch the panel at `next`.
template <int kPacking, class Ahead>
void multiply_strips_ahead(const Strips& strips, TileFactors factors, const TileResult& result,
                           Ahead ahead, Address next) {
  static constexpr std::array kTiles{
      multiply_tile_ahead<kPacking, 3, Ahead>, multiply_tile_ahead<kPacking, 4, Ahead>,
      multiply_tile_ahead<kPacking, 5, Ahead>, multiply_tile_ahead<kPacking, kTileRows, Ahead>};
  const Real* const a = factors.a;
  for (Index strip = 0; strip < strips.count(); ++strip) {
    const Range own = strips[strip];
    factors.a = a + (own.begin * factors.row_stride);
    ahead.start(next, strip);
    kTiles[own.size() - 3](factors, part_of(result, own.begin, 0, kPanelWidth), ahead);
  }
}

// All the strips times all the panels of `result`.
template <int kPacking = 1>
HWY_NOINLINE void multiply_strips(const Strips& strips, TileFactors factors,
                                  const TileResult& result) {
  const Real* const a = factors.a;
  for (Index strip = 0; strip < strips.count(); ++strip) {
    const Range own = strips[strip];
    factors.a = a + (own.begin * factors.row_stride);
    multiply_strip<kPacking>(own.size(), factors, part_of(result, own.begin, 0, result.columns));
  }
}

// `next` is where the weights of the block after this one begin.
template <int kPacking>
void multiply_block(const Matmul& p, Range rows, Range panels, Address next) {
  const Index first = panels.begin * kPanelWidth;
  const Index columns = std::min(p.columns, panels.end * kPanelWidth) - first;
  const Strips strips(rows);
  const Index block = even_part(p.inner, kKBlock);
  // Four rows or more make strips of at least three.
  const bool fetches = columns == kPanelWidth && rows.size() >= 4;
  ReadAhead* const next_step =
      fetches && p.stepwise && p.inner > 0 ? ReadAhead::current() : nullptr;
  TileResult result{.addend = p.addend, .bias = p.bias, .out = p.out};
  Index k = 0;
  do {
    const TileFactors factors{
        .a = p.a.data + k,
        .row_stride = p.a.stride,
        .weights = p.packed + (((first * p.inner) + (k * kPanelWidth)) / kPacking),
        .panel_stride = p.inner * kPanelWidth / kPacking,
        .inner = std::min(block, p.inner - k)};
    const bool is_last = k + block >= p.inner;
    result.relu = p.relu && is_last;
    const TileResult part = part_of(result, 0, first, columns);
    if (next_step != nullptr) {
      multiply_strips_ahead<kPacking>(
          strips, factors, part,
          StepLookahead<kPanelWidth * sizeof(Real)>(*next_step, factors.inner),
          address_of(factors.weights));
    } else if (fetches && !p.stepwise) {
      const Address after =
          is_last ? next : address_of(factors.weights + (block * kPanelWidth / kPacking));
      with_lookahead<kPanelWidth * sizeof(Real) / kPacking>(
          factors.inner, strips.count(), [&](const auto& ahead) SAMPAN_INLINE_LAMBDA {
            multiply_strips_ahead<kPacking>(strips, factors, part, ahead, after);
          });
    } else {
      multiply_strips<kPacking>(strips, factors, part);
    }
    result = {.addend = {p.out.data, p.out.stride}, .out = p.out};
    k += block;
  } while (k < p.inner);
}

template <int kPacking>
void multiply_panels(const Matmul& p, Range panels) {
  if (p.rows == 0 || panels.empty()) return;
  // With little to sum for each result, writing them is the work, and that is faster in long runs.
  const bool writes_runs = p.inner <= kShortInner && p.rows > kRowBlock / 2;
  const Index group = writes_runs ? kRunItems / kPanelWidth : panels_for(p.rows);
  const Index groups = divide_up(panels.size(), group);
  const auto first_panel = [&](Index i) {
    return panels.begin + ((p.backwards ? groups - 1 - i : i) * group);
  };
  const auto weights_of = [&](Index i) {
    return p.packed + (first_panel(i) * p.inner * kPanelWidth / kPacking);
  };
  const Address after = p.stepwise ? 0 : guess_next_weights(weights_of(0));
  const Index block = even_part(p.rows, kRowBlock);
  for (Index row = 0; row < p.rows; row += block) {
    for (Index i = 0; i < groups; ++i) {
      const bool is_last = i + 1 == groups && row + block >= p.rows;
      multiply_block<kPacking>(
          p, {row, std::min(p.rows, row + block)},
          {first_panel(i), std::min(panels.end, first_panel(i) + group)},
          is_last ? after : address_of(weights_of(i + 1 < groups ? i + 1 : 0)));
    }
  }
}

}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

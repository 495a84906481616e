// Matmuls on 8-bit weights. A 32-bit lane holds the weights of one column for a few values of K:
// four bytes where the processor has a dot product for them, and else two, which are widened to 16
// bits. x86's product of byte pairs is of no use, since its sums saturate.

#include <array>
#include <cstring>
#include <utility>

#include "sampan/backend/cpu/microkernels.h"
#include "sampan/backend/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sampan/backend/cpu/simd/int8_matmul.cc"
#include <hwy/foreach_target.h>

#include "sampan/backend/cpu/simd/panels-inl.h"

// The lanes of the sums must be those of Real.
#if !defined(SAMPAN_DOUBLE) && (defined(__x86_64__) || defined(__aarch64__))
#define SAMPAN_INT8_VECTORS 1
#else
#define SAMPAN_INT8_VECTORS 0
#endif

#if SAMPAN_INT8_VECTORS
HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::RebindToSigned<Tag> kSumsTag;
using Sums = hn::Vec<decltype(kSumsTag)>;

struct WidenedPairs {
  static constexpr Index kDepth = 2;
  using Item = std::int16_t;

  // What is taken from a level to give the item.
  static int offset(int zero) { return zero; }

  static HWY_INLINE Sums load_weights(const std::int8_t* from) {
    const hn::Repartition<std::int16_t, Tag> wide;
    return hn::BitCast(
        kSumsTag, hn::PromoteTo(wide, hn::LoadU(hn::Rebind<std::int8_t, decltype(wide)>(), from)));
  }

  static HWY_INLINE Sums add_products(Sums sums, Sums items, Sums weights) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
    // Left to itself, GCC does all the products first, and then has no registers for the sums.
    Sums pairs;
    asm volatile("vpmaddwd %3, %2, %1\nvpaddd %1, %0, %0"
                 : "+v"(sums.raw), "=&v"(pairs.raw)
                 : "v"(items.raw), "v"(weights.raw));
    return sums;
#else
    const hn::Repartition<std::int16_t, Tag> wide;
    Sums second = hn::Zero(kSumsTag);
    const Sums first = hn::ReorderWidenMulAccumulate(
        kSumsTag, hn::BitCast(wide, items), hn::BitCast(wide, weights), hn::Zero(kSumsTag), second);
    return sums + hn::RearrangeToOddPlusEven(first, second);
#endif
  }
};

// In assembly, since the file is compiled for processors that may lack the instruction.
struct ByteQuads {
  static constexpr Index kDepth = 4;
  // VNNI takes unsigned items, and SDOT signed ones.
  using Item = std::conditional_t<HWY_ARCH_X86, std::uint8_t, std::int8_t>;

  static int offset(int /*zero*/) { return HWY_ARCH_X86 ? 0 : 128; }

  static HWY_INLINE Sums load_weights(const std::int8_t* from) {
    return hn::BitCast(kSumsTag, hn::LoadU(hn::Repartition<std::int8_t, Tag>(), from));
  }

#if HWY_TARGET == HWY_AVX3
  static HWY_INLINE Sums add_products(Sums sums, Sums items, Sums weights) {
    asm volatile("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(items.raw), "v"(weights.raw));
    return sums;
  }
#elif HWY_TARGET == HWY_NEON
  static HWY_INLINE Sums add_products(Sums sums, Sums items, Sums weights) {
    asm(".arch armv8.2-a+crypto+dotprod\nsdot %0.4s, %1.16b, %2.16b"
        : "+w"(sums.raw)
        : "w"(items.raw), "w"(weights.raw));
    return sums;
  }
#endif
};

// A packed panel begins with this, and goes on with [groups of K][kPanelWidth][kDepth] bytes.
struct PanelHeader {
  std::array<Real, kPanelWidth> scales;
  std::array<std::int32_t, kPanelWidth> sums;
};

template <class Form>
Index panel_bytes(Index inner) {
  return Index{sizeof(PanelHeader)} + (divide_up(inner, Form::kDepth) * Form::kDepth * kPanelWidth);
}

template <class Form>
Index packed_size(Index inner, Index columns) {
  return divide_up(columns, kPanelWidth) * panel_bytes<Form>(inner) / Index{sizeof(Real)};
}

template <class Form>
void pack(const WeightView& view, Range panels, Real* packed) {
  const WeightView weights = view;  // a copy, which no store can change
  const Index bytes = panel_bytes<Form>(weights.inner);
  for (Index panel = panels.begin; panel < panels.end; ++panel) {
    auto* const start = reinterpret_cast<std::int8_t*>(packed) + (panel * bytes);
    const Index first = panel * kPanelWidth;
    const Index columns = std::min(kPanelWidth, weights.columns - first);
    PanelHeader header{};
    std::copy_n(weights.scales + first, columns, header.scales.data());
    std::fill_n(start, bytes, 0);
    for (Index k = 0; k < weights.inner; ++k) {
      std::int8_t* const row = start + sizeof header +
                               (k / Form::kDepth * Form::kDepth * kPanelWidth) + (k % Form::kDepth);
      for (Index j = 0; j < columns; ++j) {
        const std::int8_t weight = weights.integers[weights.place(k, first + j)];
        row[j * Form::kDepth] = weight;
        header.sums[j] += weight;
      }
    }
    std::memcpy(start, &header, sizeof header);
  }
}

struct RoundedRow {
  Real step = 0;
  std::int32_t zero = 0;  // the item that stands for 0
};

HWY_INLINE scalar::RowLevels levels_of(const Real* row, Index size) {
  // Two of each, so that a comparison need not wait for the one before it.
  Vector high[2] = {zeros(), zeros()};
  Vector low[2] = {zeros(), zeros()};
  const auto take = [&](int way, Vector items) SAMPAN_INLINE_LAMBDA {
    high[way] = hn::Max(high[way], infinite_if_nan(items));
    low[way] = hn::Min(low[way], items);
  };
  Index j = 0;
  for (; j + (2 * kLanes) <= size; j += 2 * kLanes) {
    take(0, load(row + j));
    take(1, load(row + j + kLanes));
  }
  for (; j < size; j += kLanes) take(0, load(row + j, std::min(kLanes, size - j)));
  return {-max_of_lanes(hn::Neg(hn::Min(low[0], low[1]))), max_of_lanes(hn::Max(high[0], high[1]))};
}

// Writes whole vectors of items, and fetches the row that lies `ahead` items further on.
template <class Form>
HWY_INLINE RoundedRow round_row(const Real* row, Index size, const scalar::RowLevels& levels,
                                Index ahead, typename Form::Item* items) {
  const int offset = Form::offset(levels.zero);
  const Vector inverse = splat(levels.inverse);
  const Vector rounder = splat(scalar::kRoundsToInteger);
  const Sums shift = hn::Set(kSumsTag, levels.zero - offset) - hn::BitCast(kSumsTag, rounder);
  const Sums highest = hn::Set(kSumsTag, scalar::RowLevels::kHighest - offset);
  const hn::Rebind<typename Form::Item, Tag> narrow;
  for_each_vector(size, [&](Index j, Index count) SAMPAN_INLINE_LAMBDA {
    prefetch(row, ahead + j);
    Sums item = hn::BitCast(kSumsTag, (load(row + j, count) * inverse) + rounder) + shift;
    if constexpr (Form::kDepth == 2) item = hn::Min(item, highest);  // bytes saturate there
    hn::StoreU(hn::DemoteTo(narrow, item), narrow, items + j);
  });
  return {levels.step, levels.zero - offset};
}

// Finds each row's levels before it rounds the row before, so that their divisions wait meanwhile.
template <class Form>
void round_rows(ConstMatrix a, Index rows, Index size, typename Form::Item* items, Index stride,
                RoundedRow* rounded) {
  if (size == 0) {
    std::fill_n(rounded, rows, RoundedRow());
    return;
  }
  scalar::RowLevels next = levels_of(a.data, size);
  for (Index r = 0; r < rows; ++r) {
    const Real* const row = a.data + (r * a.stride);
    const scalar::RowLevels levels = next;
    if (r + 1 < rows) next = levels_of(row + a.stride, size);
    rounded[r] = round_row<Form>(row, size, levels, 2 * a.stride, items + (r * stride));
  }
}

struct RoundedFactors {
  const std::int8_t* items = nullptr;  // each group of K takes four bytes
  Index row_bytes = 0;
  const RoundedRow* rows = nullptr;
  const std::int8_t* panel = nullptr;
  Index groups = 0;
};

template <class Form, int kRows, class Ahead>
void multiply_rounded(const RoundedFactors& factors, const TileResult& result,
                      const Ahead& lookahead) {
  Tile<kRows, kPanelVectors>::prefetch_for(result);
  Sums sums[kRows][kPanelVectors];
  SAMPAN_UNROLL for (int r = 0; r < kRows; ++r) {
    SAMPAN_UNROLL for (Sums& sum : sums[r]) sum = hn::Zero(kSumsTag);
  }
  const std::int8_t* weights = factors.panel + sizeof(PanelHeader);
  const std::int8_t* items = factors.items;
  Ahead ahead = lookahead;
  const RowOffsets<kRows> offsets(factors.row_bytes);
  for_each_weight_row(factors.groups, ahead, [&]() SAMPAN_INLINE_LAMBDA {
    Sums w[kPanelVectors];
    SAMPAN_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
      w[v] = Form::load_weights(weights + (v * kLanes * Form::kDepth));
    }
    SAMPAN_UNROLL for (int r = 0; r < kRows; ++r) {
      std::int32_t word = 0;
      std::memcpy(&word, items + offsets[r], sizeof word);
      const Sums group = hn::Set(kSumsTag, word);
      SAMPAN_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
        sums[r][v] = Form::add_products(sums[r][v], group, w[v]);
      }
    }
    weights += Form::kDepth * kPanelWidth;
    items += 4;
    keep_in_register(items);
  });
  const auto* header = reinterpret_cast<const PanelHeader*>(factors.panel);
  Tile<kRows, kPanelVectors> tile;
  tile.each([&](Vector& product, int r, Index j) SAMPAN_INLINE_LAMBDA {
    Sums sum = sums[r][j / kLanes];
    if constexpr (Form::kDepth == 4) {
      sum = sum - (hn::Set(kSumsTag, factors.rows[r].zero) * hn::LoadU(kSumsTag, &header->sums[j]));
    }
    product = hn::ConvertTo(kTag, sum) * (splat(factors.rows[r].step) * load(&header->scales[j]));
  });
  tile.write(result);
}

template <class Form, class Ahead, int... kNumbers>
constexpr auto rounded_tiles(std::integer_sequence<int, kNumbers...> /*numbers*/) {
  return std::array{multiply_rounded<Form, kNumbers + 1, Ahead>...};
}

// All the strips times one panel. `next` is the panel after it.
template <class Form, class Ahead>
void multiply_panel(const Strips& strips, const RoundedFactors& all, const TileResult& result,
                    Ahead ahead, Address next) {
  static constexpr auto kTiles =
      rounded_tiles<Form, Ahead>(std::make_integer_sequence<int, kTileRows>());
  for (Index strip = 0; strip < strips.count(); ++strip) {
    const Range rows = strips[strip];
    RoundedFactors factors = all;
    factors.items += rows.begin * all.row_bytes;
    factors.rows += rows.begin;
    ahead.start(next, strip);
    kTiles[rows.size() - 1](factors, part_of(result, rows.begin, 0, result.columns), ahead);
  }
}

template <class Form>
void multiply(const Matmul& p, Range panels) {
  using Item = typename Form::Item;
  if (p.rows == 0 || panels.empty()) return;
  const Index block = even_part(p.rows, kRowBlock);
  const Index stride = divide_up(p.inner, kLanes) * kLanes;
  const Buffer scratch(block * stride, sizeof(Item));
  std::array<RoundedRow, kRowBlock> rounded;
  const TileResult whole{.addend = p.addend, .bias = p.bias, .out = p.out, .relu = p.relu};
  const Index bytes = panel_bytes<Form>(p.weights.inner);
  const auto* const packed = reinterpret_cast<const std::int8_t*>(p.packed);
  const auto nth_panel = [&](Index i) {
    return p.backwards ? panels.end - 1 - i : panels.begin + i;
  };
  const std::int8_t* const start = packed + (nth_panel(0) * bytes);
  const Address after = p.stepwise ? address_of(start) : guess_next_weights(start);
  RoundedFactors factors{.items = static_cast<const std::int8_t*>(scratch.data()),
                         .row_bytes = stride * Index{sizeof(Item)},
                         .rows = rounded.data(),
                         .groups = divide_up(p.inner, Form::kDepth)};
  for (Index first = 0; first < p.rows; first += block) {
    const Index rows = std::min(block, p.rows - first);
    const Strips strips({0, rows});
    round_rows<Form>({p.a.data + (first * p.a.stride), p.a.stride}, rows, p.inner,
                     static_cast<Item*>(scratch.data()), stride, rounded.data());
    for (Index i = 0; i < panels.size(); ++i) {
      const Index column = nth_panel(i) * kPanelWidth;
      factors.panel = packed + (nth_panel(i) * bytes);
      Address next = first + block < p.rows ? address_of(start) : after;
      if (i + 1 < panels.size()) next = address_of(packed + (nth_panel(i + 1) * bytes));
      const TileResult part =
          part_of(whole, first, column, std::min(kPanelWidth, p.columns - column));
      with_lookahead<Form::kDepth * kPanelWidth>(
          factors.groups, strips.count(), [&](const auto& ahead) SAMPAN_INLINE_LAMBDA {
            multiply_panel<Form>(strips, factors, part, ahead, next);
          });
    }
  }
}

template <class Form>
constexpr Int8Microkernels kKernelsOf{{kPanelWidth, packed_size<Form>, pack<Form>, multiply<Form>}};

constexpr Int8Microkernels kKernels = kKernelsOf<WidenedPairs>;
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON
constexpr Int8Microkernels kDotKernels = kKernelsOf<ByteQuads>;
#endif

}  // namespace
}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#if HWY_ONCE
namespace sampan::cpu {

template <>
const Int8Microkernels* kernels_for([[maybe_unused]] Isa isa) {
#if SAMPAN_INT8_VECTORS && defined(__x86_64__)
  if (isa == Isa::kDotProduct) return &N_AVX3::kDotKernels;
  SAMPAN_WIDE_KERNELS
#elif SAMPAN_INT8_VECTORS
  if (isa == Isa::kDotProduct) return &N_NEON::kDotKernels;
#endif
#if SAMPAN_INT8_VECTORS
  if (isa != Isa::kReference) return &HWY_STATIC_DISPATCH(kKernels);
#endif
  return reference_kernels<Int8Microkernels>();
}

}  // namespace sampan::cpu
#endif

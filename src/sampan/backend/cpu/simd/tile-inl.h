// The register tile of every matmul: a few rows times packed weights.

// Included once for each instruction set.
#if defined(SAMPAN_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SAMPAN_TILE_INL_H
#undef SAMPAN_TILE_INL_H
#else
#define SAMPAN_TILE_INL_H
#endif

#include "sampan/backend/cpu/microkernels.h"
#include "sampan/backend/cpu/simd/lookahead-inl.h"
#include "sampan/backend/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {

// The sums fill three quarters of the registers, of which AVX-512 and NEON have 32 and the rest 16.
constexpr int kTileRows = 6;
constexpr int kPanelVectors = HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_NEON ? 4 : 2;
constexpr Index kPanelWidth = kPanelVectors * kLanes;

struct TileFactors {
  const Real* a = nullptr;  // item (r, k) is a[r * row_stride + k * k_stride]
  Index row_stride = 0;
  Index k_stride = 1;
  const Real* weights = nullptr;  // [inner][kPanelWidth]
  Index panel_stride = 0;         // for a tile that is wider than a panel
  Index inner = 0;
};

// out = sums + addend + bias. The pointers are to the tile's corner.
struct TileResult {
  Index columns = 0;  // reaches into the tile's last vector
  ConstMatrix addend;
  const Real* bias = nullptr;
  Matrix out;
  bool relu = false;
};

HWY_NOINLINE inline void write_ragged_tile(ConstMatrix sums, Index rows, const TileResult& result) {
  for (Index r = 0; r < rows; ++r) {
    for_each_vector(result.columns, [&](Index j, Index count) SAMPAN_INLINE_LAMBDA {
      Vector sum = load(sums.data + (r * sums.stride) + j);
      if (result.addend.data != nullptr)
        sum += load(result.addend.data + (r * result.addend.stride) + j, count);
      if (result.bias != nullptr) sum += load(result.bias + j, count);
      if (result.relu) sum = at_least(sum, 0);
      store(sum, result.out.data + (r * result.out.stride) + j, count);
    });
  }
}

// Vector v of a row of a panel. Where two share their Reals, the odd one has the upper halves.
template <int kPacking>
HWY_INLINE Vector load_weights(const Real* row, int v) {
  constexpr int kHalf = 4 * sizeof(Real);
  const Vector items = load(row + (v / kPacking * kLanes));
  if constexpr (kPacking == 1) return items;
  const auto bits = hn::BitCast(kBitsTag, items);
  const auto upper_half = hn::Set(kBitsTag, ~hn::TFromD<decltype(kBitsTag)>{0} << kHalf);
  return hn::BitCast(kTag, v % 2 == 0 ? hn::ShiftLeft<kHalf>(bits) : hn::And(bits, upper_half));
}

template <Index kTimes, class Body>
HWY_INLINE void repeat(const Body& body) {
  body();
  if constexpr (kTimes > 1) repeat<kTimes - 1>(body);
}

template <class Ahead, class Body>
HWY_INLINE void for_each_weight_row(Index rows, Ahead& ahead, const Body& body) {
  for (Index turns = rows / kUnrolledRows; turns > 0; --turns) {
    ahead.fetch();
    repeat<kUnrolledRows>(body);
  }
  for (Index rest = rows % kUnrolledRows; rest > 0; --rest) body();
}

// Hides where a number came from, or GCC would compute it again in each turn of an unrolled loop.
template <class Number>
HWY_INLINE void keep_in_register(Number& number) {
  if constexpr (kUnrolledRows > 1) asm("" : "+r"(number));
}

template <int kRows>
class RowOffsets {
 public:
  HWY_INLINE explicit RowOffsets(Index stride) {
    SAMPAN_UNROLL for (int r = 1; r < kRows; ++r) {
      offsets_[r] = r * stride;
      if (!__builtin_constant_p(stride)) keep_in_register(offsets_[r]);
    }
  }

  HWY_INLINE Index operator[](int row) const { return offsets_[row]; }

 private:
  Index offsets_[kRows] = {};
};

// sum += a * b. Left to itself, GCC reorders an unrolled loop until it runs out of registers.
HWY_INLINE void add_product(Vector a, Vector b, Vector& sum) {
#if (HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3) && !defined(SAMPAN_DOUBLE)
  asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
  sum = hn::MulAdd(a, b, sum);
#endif
}

// Each sum is one chain in order of K, so the tile's shape never changes its bits.
template <int kRows, int kVectors>
class Tile {
 public:
  HWY_INLINE Tile() {
    each([](Vector& sum, int, Index) SAMPAN_INLINE_LAMBDA { sum = zeros(); });
  }

  // With a packing of 2, each packed Real holds the upper halves of two weights: see load_weights.
  template <int kPacking = 1, class Ahead = NoLookahead>
  HWY_INLINE void add_matmul(const TileFactors& factors,
                             Index weight_stride = kPanelWidth / kPacking, Ahead ahead = {}) {
    const Real* a = factors.a;
    const Real* weights = factors.weights;
    const RowOffsets<kRows> offsets(factors.row_stride);
    const Index k_stride = factors.k_stride;
    const Index panel_stride = factors.panel_stride;
    for_each_weight_row(factors.inner, ahead, [&]() SAMPAN_INLINE_LAMBDA {
      Vector w[kVectors];
      SAMPAN_UNROLL for (int v = 0; v < kVectors; ++v) {
        w[v] =
            load_weights<kPacking>(weights + (v / kPanelVectors * panel_stride), v % kPanelVectors);
      }
      SAMPAN_UNROLL for (int r = 0; r < kRows; ++r) {
        const Vector item = splat(a[offsets[r]]);
        SAMPAN_UNROLL for (int v = 0; v < kVectors; ++v) add_product(item, w[v], sums_[r][v]);
      }
      weights += weight_stride;
      a += k_stride;
      keep_in_register(a);
    });
  }

  // The same for one panel, where item (r, k) is rows[r][offsets[k]].
  HWY_INLINE void add_matmul(const std::array<const Real*, kRows>& rows, const Index* offsets,
                             const Real* weights, Index inner) {
    for (const Index* const end = offsets + inner; offsets != end;
         ++offsets, weights += kPanelWidth) {
      Vector w[kVectors];
      SAMPAN_UNROLL for (int v = 0; v < kVectors; ++v) w[v] = load(weights + (v * kLanes));
      SAMPAN_UNROLL for (int r = 0; r < kRows; ++r) {
        const Vector item = splat(rows[r][*offsets]);
        SAMPAN_UNROLL for (int v = 0; v < kVectors; ++v) sums_[r][v] =
            hn::MulAdd(item, w[v], sums_[r][v]);
      }
    }
  }

  HWY_INLINE void write(const TileResult& result) {
    if (result.columns < kWidth) {
      Real sums[kRows * kWidth];
      store_to({sums, kWidth});
      write_ragged_tile({sums, kWidth}, kRows, result);
      return;
    }
    if (result.addend.data != nullptr) add(result.addend);
    if (result.bias != nullptr) add({result.bias, 0});
    if (result.relu) relu();
    store_to(result.out);
  }

  HWY_INLINE void relu() {
    each([](Vector& sum, int, Index) SAMPAN_INLINE_LAMBDA { sum = at_least(sum, 0); });
  }

  // Starts to fetch what write() will touch.
  static HWY_INLINE void prefetch_for(const TileResult& result) {
    prefetch_rows({result.out.data, result.out.stride});
    if (result.addend.data != nullptr && result.addend.data != result.out.data)
      prefetch_rows(result.addend);
  }

  // Calls visit(sum, row, column) for each vector.
  template <class Visit>
  HWY_INLINE void each(const Visit& visit) {
    SAMPAN_UNROLL for (int r = 0; r < kRows; ++r) {
      SAMPAN_UNROLL for (int v = 0; v < kVectors; ++v) visit(sums_[r][v], r, v * kLanes);
    }
  }

 private:
  static constexpr Index kWidth = kVectors * kLanes;

  static HWY_INLINE void prefetch_rows(ConstMatrix matrix) {
    SAMPAN_UNROLL for (int r = 0; r < kRows; ++r) {
      SAMPAN_UNROLL for (Index j = 0; j < kWidth; j += kLineItems)
          prefetch(matrix.data, (r * matrix.stride) + j);
    }
  }

  HWY_INLINE void add(ConstMatrix terms) {
    each([=](Vector& sum, int r, Index j)
             SAMPAN_INLINE_LAMBDA { sum += load(terms.data + (r * terms.stride) + j); });
  }

  HWY_INLINE void store_to(Matrix out) {
    each([=](Vector& sum, int r, Index j)
             SAMPAN_INLINE_LAMBDA { store(sum, out.data + (r * out.stride) + j); });
  }

  Vector sums_[kRows][kVectors];
};

}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

// Weighted sums of rows, kept in registers.

// Included once for each instruction set.
#if defined(SAMPAN_ROW_SUMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SAMPAN_ROW_SUMS_INL_H
#undef SAMPAN_ROW_SUMS_INL_H
#else
#define SAMPAN_ROW_SUMS_INL_H
#endif

#include <algorithm>

#include "sampan/backend/cpu/microkernels.h"
#include "sampan/backend/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {

// Entry e stands for weights[e] * rows[index[e]]. Null weights are 1, a null index is e itself, and
// index[e] < 0 is skipped.
struct RowTerms {
  ConstMatrix rows;
  const Index* index = nullptr;
  const Real* weights = nullptr;
};

// `count` is the lanes of each vector, so it is below kLanes only if there is just one.
template <int kVectors>
HWY_INLINE void sum_columns(const RowTerms& terms, Range entries, Index column, Index count,
                            bool accumulate, Real* out) {
  Vector sums[kVectors];
  SAMPAN_UNROLL for (int v = 0; v < kVectors; ++v) sums[v] = zeros();
  for (Index e = entries.begin; e < entries.end; ++e) {
    const Index row = terms.index == nullptr ? e : terms.index[e];
    if (row < 0) continue;
    const Real* from = terms.rows.data + (row * terms.rows.stride) + column;
    const Vector weight = splat(terms.weights == nullptr ? 1 : terms.weights[e]);
    SAMPAN_UNROLL for (int v = 0; v < kVectors; ++v) sums[v] =
        hn::MulAdd(weight, load(from + (v * kLanes), count), sums[v]);
  }
  SAMPAN_UNROLL for (int v = 0; v < kVectors; ++v) {
    Real* to = out + column + (v * kLanes);
    store(accumulate ? sums[v] + load(to, count) : sums[v], to, count);
  }
}

// Entries are summed in bands of this many, which keeps reads close together and rounding small.
constexpr Index kSumBand = 32;

// Sets or increases out [width].
inline void sum_rows(const RowTerms& terms, Range entries, Index width, bool accumulate,
                     Real* out) {
  Index first = entries.begin;
  do {
    const Range band{first, std::min(entries.end, first + kSumBand)};
    Index j = 0;
    for (; j + (8 * kLanes) <= width; j += 8 * kLanes)
      sum_columns<8>(terms, band, j, kLanes, accumulate, out);
    for (; j + (2 * kLanes) <= width; j += 2 * kLanes)
      sum_columns<2>(terms, band, j, kLanes, accumulate, out);
    for (; j < width; j += kLanes)
      sum_columns<1>(terms, band, j, std::min(kLanes, width - j), accumulate, out);
    accumulate = true;
    first += kSumBand;
  } while (first < entries.end);
}

}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

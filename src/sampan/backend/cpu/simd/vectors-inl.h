// Vectors of Real, and loops over arrays of any length.

// Included once for each instruction set.
#if defined(SAMPAN_VECTORS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SAMPAN_VECTORS_INL_H
#undef SAMPAN_VECTORS_INL_H
#else
#define SAMPAN_VECTORS_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <cstdint>

#include "sampan/backend/cpu/simd/targets.h"
#include "sampan/base/types.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Tag = hn::ScalableTag<Real>;
using Vector = hn::Vec<Tag>;
constexpr Tag kTag;
constexpr Index kLanes = hn::MaxLanes(kTag);
constexpr Index kLineItems = 64 / sizeof(Real);

HWY_INLINE Vector splat(Real x) { return hn::Set(kTag, x); }
HWY_INLINE Vector zeros() { return hn::Zero(kTag); }
HWY_INLINE Vector load(const Real* from) { return hn::LoadU(kTag, from); }
HWY_INLINE void store(Vector v, Real* to) { hn::StoreU(v, kTag, to); }

// Whether a masked access is safe. Highway does not promise that AVX2's cannot fault on the lanes
// that it skips, so those must lie on the same page.
HWY_INLINE bool can_mask(const Real* at) {
  constexpr std::uintptr_t kPage = 4096;
  if (!HWY_MEM_OPS_MIGHT_FAULT) return true;
  return HWY_TARGET == HWY_AVX2 && !HWY_IS_ASAN &&
         reinterpret_cast<std::uintptr_t>(at) % kPage <= kPage - sizeof(Vector);
}

// Returns no Vector, so as not to depend on how wide registers cross a real call.
HWY_NOINLINE inline std::array<Real, kLanes> padded_copy(const Real* from, Index count) {
  std::array<Real, kLanes> lanes{};
  std::copy_n(from, count, lanes.data());
  return lanes;
}

// These touch only the first `count` lanes, from 1 to kLanes. The others are loaded as 0.
HWY_INLINE Vector load(const Real* from, Index count) {
  if (count == kLanes) return load(from);
  if (can_mask(from)) return hn::MaskedLoad(hn::FirstN(kTag, count), kTag, from);
  return load(padded_copy(from, count).data());
}

HWY_INLINE void store(Vector v, Real* to, Index count) {
  if (count == kLanes) {
    store(v, to);
  } else if (can_mask(to)) {
    hn::BlendedStore(v, hn::FirstN(kTag, count), kTag, to);
  } else {
    std::array<Real, kLanes> lanes;
    store(v, lanes.data());
    std::copy_n(lanes.data(), count, to);
  }
}

HWY_INLINE void add_to(Vector v, Real* to, Index count) { store(load(to, count) + v, to, count); }

HWY_INLINE Vector load_or_zeros(const Real* optional, Index at, Index count) {
  return optional == nullptr ? zeros() : load(optional + at, count);
}

// The first `count` lanes of `v`, and the rest of `filler`.
HWY_INLINE Vector first_lanes(Vector v, Index count, Vector filler) {
  return count == kLanes ? v : hn::IfThenElse(hn::FirstN(kTag, count), v, filler);
}

HWY_INLINE Real sum_of_lanes(Vector v) { return hn::GetLane(hn::SumOfLanes(kTag, v)); }
HWY_INLINE Real max_of_lanes(Vector v) { return hn::GetLane(hn::MaxOfLanes(kTag, v)); }

// Calls body(first, count) for each vector of [0, size). Only the last has count < kLanes.
template <class Body>
HWY_INLINE void for_each_vector(Index size, const Body& body) {
  Index first = 0;
  for (; first + kLanes <= size; first += kLanes) body(first, kLanes);
  if (first < size) body(first, size - first);
}

// Folds the vectors of `range` with total = step(total, first, count). It keeps kWays totals, so
// that a short step need not wait for the one before it, and joins them with merge(total, total).
template <int kWays, class Step, class Merge>
HWY_INLINE Vector fold(Range range, Vector total, const Step& step, const Merge& merge) {
  Index first = range.begin;
  if (kWays > 1 && range.size() >= kWays * kLanes) {
    Vector totals[kWays];
    SAMPAN_UNROLL for (int way = 0; way < kWays; ++way) totals[way] = total;
    for (; first + (kWays * kLanes) <= range.end; first += kWays * kLanes) {
      SAMPAN_UNROLL for (int way = 0; way < kWays; ++way) {
        totals[way] = step(totals[way], first + (way * kLanes), kLanes);
      }
    }
    SAMPAN_UNROLL for (int way = 0; way < kWays; ++way) total = merge(total, totals[way]);
  }
  for (; first + kLanes <= range.end; first += kLanes) total = step(total, first, kLanes);
  return first < range.end ? step(total, first, range.end - first) : total;
}

// The sum that add(total, first, count) builds over [0, size). Summing by blocks keeps the
// rounding error from growing with the size.
template <int kWays, class Add>
HWY_INLINE Real sum_over(Index size, const Add& add) {
  constexpr Index kBlock = 2048;
  const auto merge = [](Vector a, Vector b) SAMPAN_INLINE_LAMBDA { return a + b; };
  double sum = 0;
  for (Index first = 0; first < size; first += kBlock) {
    sum += sum_of_lanes(fold<kWays>({first, std::min(size, first + kBlock)}, zeros(), add, merge));
  }
  return static_cast<Real>(sum);
}

HWY_INLINE Real dot(const Real* a, const Real* b, Index size) {
  return sum_over<4>(size, [=](Vector sum, Index j, Index count) SAMPAN_INLINE_LAMBDA {
    return hn::MulAdd(load(a + j, count), load(b + j, count), sum);
  });
}

// Moving even lanes to the front and odd ones to the back rotates the bits of an item's position by
// one. After log2(kLanes) rounds, its row and its column have changed places.
template <class Row, int kSize>
HWY_INLINE void transpose_vectors(Row (&rows)[kSize]) {
  SAMPAN_UNROLL for (int round = 0; round < __builtin_ctz(kSize); ++round) {
    if constexpr (kSize > 1) {
      Row next[kSize];
      SAMPAN_UNROLL for (int r = 0; r < kSize / 2; ++r) {
        next[r] = ConcatEven(kTag, rows[(2 * r) + 1], rows[2 * r]);
        next[r + (kSize / 2)] = ConcatOdd(kTag, rows[(2 * r) + 1], rows[2 * r]);
      }
      SAMPAN_UNROLL for (int r = 0; r < kSize; ++r) rows[r] = next[r];
    }
  }
}

// Asks for the cache line `offset` items from `base`. It need not exist, hence the integers.
HWY_INLINE void prefetch(const Real* base, Index offset) {
  const std::uintptr_t address = reinterpret_cast<std::uintptr_t>(base) + (offset * sizeof(Real));
  __builtin_prefetch(reinterpret_cast<const void*>(address));  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

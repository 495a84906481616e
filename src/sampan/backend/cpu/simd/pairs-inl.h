// A core with AVX-512 broadcasts only one item for every two multiply-adds that it could do. So
// products that are one vector wide broadcast two neighbouring items at once.

// Included once for each instruction set.
#if defined(SAMPAN_PAIRS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SAMPAN_PAIRS_INL_H
#undef SAMPAN_PAIRS_INL_H
#else
#define SAMPAN_PAIRS_INL_H
#endif

#include <cstring>

#include "sampan/backend/cpu/simd/vectors-inl.h"

#undef SAMPAN_BROADCASTS_PAIRS
#if HWY_TARGET != HWY_AVX3 || defined(SAMPAN_DOUBLE)
#define SAMPAN_BROADCASTS_PAIRS 0
#else
#define SAMPAN_BROADCASTS_PAIRS 1

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {

HWY_INLINE Vector splat_pair(const Real* items) {
  double pair = 0;
  std::memcpy(&pair, items, sizeof(pair));
  return hn::BitCast(kTag, hn::Set(hn::Repartition<double, Tag>(), pair));
}

HWY_INLINE Vector swap_pairs(Vector v) { return hn::Reverse2(kTag, v); }

// The weights of two items. In `own` a lane has the weight for its own result, and in `other` that
// for its neighbour's.
struct WeightPair {
  HWY_INLINE void set(Vector first, Vector second) {
    own = hn::OddEven(second, first);
    other = swap_pairs(hn::OddEven(first, second));
  }

  Vector own;
  Vector other;
};

class PairSum {
 public:
  // Not a constructor, whose loop over an array would keep the sums out of the registers.
  HWY_INLINE void clear() { own_ = other_ = zeros(); }

  HWY_INLINE void add(const Real* items, const WeightPair& weights) {
    const Vector both = splat_pair(items);
    own_ = hn::MulAdd(both, weights.own, own_);
    other_ = hn::MulAdd(both, weights.other, other_);
  }
  HWY_INLINE void add(Real item, Vector weights) { own_ = hn::MulAdd(splat(item), weights, own_); }
  HWY_INLINE Vector total() const { return own_ + swap_pairs(other_); }

 private:
  Vector own_;
  Vector other_;
};

}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
#endif

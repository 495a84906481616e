// scalar::dropout_draw on vectors.

// Included once for each instruction set.
#if defined(SAMPAN_DROPOUT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SAMPAN_DROPOUT_INL_H
#undef SAMPAN_DROPOUT_INL_H
#else
#define SAMPAN_DROPOUT_INL_H
#endif

#include <cstdint>

#include "sampan/backend/cpu/simd/vectors-inl.h"
#include "sampan/backend/scalar.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {

constexpr hn::Rebind<std::uint32_t, Tag> kWordsTag;
using Words = hn::Vec<decltype(kWordsTag)>;

HWY_INLINE Words word(std::uint64_t bits) {
  return hn::Set(kWordsTag, static_cast<std::uint32_t>(bits));
}

// The lanes whose draws exceed the threshold. `start` is column * kHashStep plus the lower half of
// the key, and `upper` is its upper half.
template <class RealTag>
HWY_INLINE hn::Mask<RealTag> survivors(RealTag tag, Words start, Words upper,
                                       std::int32_t threshold) {
  const hn::Rebind<std::int32_t, RealTag> draws;
  Words z = (hn::Xor(start, hn::ShiftRight<16>(start)) * word(scalar::kHashFirst)) + upper;
  z = hn::Xor(z, hn::ShiftRight<13>(z)) * word(scalar::kHashSecond);
  const auto draw = hn::BitCast(draws, hn::ShiftRight<1>(hn::Xor(z, hn::ShiftRight<16>(z))));
  if constexpr (sizeof(hn::TFromD<RealTag>) == sizeof(threshold)) {
    return hn::RebindMask(tag, draw > hn::Set(draws, threshold));
  } else {
    return hn::PromoteTo(tag, draw) > hn::Set(tag, threshold);
  }
}

}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

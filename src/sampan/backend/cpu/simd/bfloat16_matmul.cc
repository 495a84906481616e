#include <bit>

#include "sampan/backend/cpu/microkernels.h"
#include "sampan/backend/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sampan/backend/cpu/simd/bfloat16_matmul.cc"
#include <hwy/foreach_target.h>

#include "sampan/backend/cpu/simd/panels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

using Bits = hn::TFromD<decltype(kBitsTag)>;

Index packed_size(Index inner, Index columns) {
  return divide_up(columns, kPanelWidth) * kPanelWidth / 2 * inner;
}

void pack(const WeightView& weights, Range panels, Real* packed) {
  const auto bits = [&](Index k, Index column) {
    if (column >= weights.columns) return Bits{0};
    return std::bit_cast<Bits>(
        Real{scalar::from_bfloat16(weights.halves[weights.place(k, column)])});
  };
  packed += packed_size(weights.inner, panels.begin * kPanelWidth);
  for (Index first = panels.begin * kPanelWidth; first < panels.end * kPanelWidth;
       first += kPanelWidth) {
    for (Index k = 0; k < weights.inner; ++k) {
      for (Index pair = first; pair < first + kPanelWidth; pair += 2 * kLanes) {
        for (Index column = pair; column < pair + kLanes; ++column) {
          *packed++ = std::bit_cast<Real>(bits(k, column + kLanes) |
                                          (bits(k, column) >> (4 * sizeof(Real))));
        }
      }
    }
  }
}

constexpr Bfloat16Microkernels kKernels{{kPanelWidth, packed_size, pack, multiply_panels<2>}};

}  // namespace
}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
SAMPAN_EXPORT_KERNELS(Bfloat16Microkernels)
#endif

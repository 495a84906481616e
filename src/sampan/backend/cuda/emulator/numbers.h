#pragma once

// The emulated libraries round their factors as tensor cores would.

#include "sampan/backend/cuda/view.h"
#include "sampan/backend/device.h"
#include "sampan/backend/precision.h"

namespace sampan::cuda {

inline Real factor_at(const Numbers& numbers, Index i, GpuPrecision precision) {
  if (precision == GpuPrecision::kBfloat16) return scalar::from_bfloat16(numbers.halves[i]);
  const Real item = numbers.reals[i];
  if (precision == GpuPrecision::kFloat32 || !std::isfinite(item)) return item;
  constexpr std::uint32_t kDropped = 1 << 13;  // TF32 keeps 10 of 23 bits
  const auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(item));
  return std::bit_cast<float>((bits + (kDropped / 2)) & ~(kDropped - 1));
}

inline void store(const Results& results, Index i, Real item, GpuPrecision precision) {
  if (precision == GpuPrecision::kBfloat16) {
    results.halves[i] = scalar::to_bfloat16(static_cast<float>(item));
  } else {
    results.reals[i] = item;
  }
}

}  // namespace sampan::cuda

#pragma once

#include <optional>

#include "sampan/backend/cuda/kernels/launch.h"
#include "sampan/backend/precision.h"

namespace sampan::cuda {

using Halves = View<std::uint16_t>;

inline void narrow_rows(In in, Index in_stride, Index rows, Index width, Halves out,
                        Index out_stride) {
  launch(rows, width, [=] SAMPAN_SHARED(Index r, Index j) {
    out[(r * out_stride) + j] = scalar::to_bfloat16(static_cast<float>(in[(r * in_stride) + j]));
  });
}

// A matrix as cuBLAS or cuDNN takes it at that precision: itself, or a copy in bfloat16.
class Factor {
 public:
  Factor(GpuPrecision precision, In items, Index rows, Index width, Index stride)
      : numbers_(items), stride_(stride) {
    if (precision != GpuPrecision::kBfloat16) return;
    constexpr Index kAlignment = 8;  // which tensor cores need of each row
    stride_ = divide_up(width, kAlignment) * kAlignment;
    const Halves halves = copy_.emplace(rows * stride_).view();
    narrow_rows(items, stride, rows, width, halves, stride_);
    numbers_ = View<const std::uint16_t>(halves);
  }
  Factor(GpuPrecision precision, In items, Index count)
      : Factor(precision, items, 1, count, count) {}

  Numbers numbers() const { return numbers_; }
  Index stride() const { return stride_; }

 private:
  std::optional<Scratch<std::uint16_t>> copy_;
  Numbers numbers_;
  Index stride_;
};

}  // namespace sampan::cuda

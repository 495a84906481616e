#include "sampan/backend/layer_norm.h"

#include <cmath>

#include "sampan/backend/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sampan/backend/cpu/simd/layer_norm.cc"
#include <hwy/foreach_target.h>

#include "sampan/backend/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

// Takes a row to mean 0 and variance 1. The variance is summed about the mean, so a large mean
// does not spoil it.
class Standardizer {
 public:
  HWY_INLINE Standardizer(const Real* row, Index width, Real epsilon) : row_(row) {
    const auto count = static_cast<Real>(width);
    mean_ = sum_over<4>(width, [=](Vector sum, Index j, Index lanes)
                                   SAMPAN_INLINE_LAMBDA { return sum + load(row + j, lanes); }) /
            count;
    const Real squares = sum_over<4>(
        width, [=, mean = mean_](Vector sum, Index j, Index lanes) SAMPAN_INLINE_LAMBDA {
          const Vector deviation = first_lanes(load(row + j, lanes) - splat(mean), lanes, zeros());
          return hn::MulAdd(deviation, deviation, sum);
        });
    factor_ = 1 / std::sqrt((squares / count) + epsilon);
  }

  Real factor() const { return factor_; }
  HWY_INLINE Vector at(Index j, Index count) const {
    return (load(row_ + j, count) - splat(mean_)) * splat(factor_);
  }

 private:
  const Real* row_;
  Real mean_ = 0;
  Real factor_ = 0;
};

HWY_INLINE Vector gain_at(const LayerNorm& norm, Index j, Index count) {
  return norm.gain != nullptr ? load(norm.gain + j, count) : splat(1);
}

void normalize(const LayerNorm& given, Real* y) {
  const LayerNorm norm = given;  // a copy, which no store can change
  for (Index r = 0; r < norm.rows; ++r, y += norm.width) {
    const Real* x = norm.x + (r * norm.width);
    if (norm.addend != nullptr) {
      for_each_vector(norm.width, [&](Index j, Index count) SAMPAN_INLINE_LAMBDA {
        store(load(x + j, count) + load(norm.addend + (r * norm.width) + j, count), y + j, count);
      });
      x = y;
    }
    const Standardizer row(x, norm.width, norm.epsilon);
    for_each_vector(norm.width, [&](Index j, Index count) SAMPAN_INLINE_LAMBDA {
      store(
          hn::MulAdd(row.at(j, count), gain_at(norm, j, count), load_or_zeros(norm.bias, j, count)),
          y + j, count);
    });
  }
}

void gradient(const LayerNorm& given, const Real* dy, Real* dx) {
  const LayerNorm norm = given;
  const auto width = static_cast<Real>(norm.width);
  for (Index r = 0; r < norm.rows; ++r, dy += norm.width, dx += norm.width) {
    const Standardizer row(norm.x + (r * norm.width), norm.width, norm.epsilon);
    const auto g = [&](Index j, Index count) SAMPAN_INLINE_LAMBDA {
      return load(dy + j, count) * gain_at(norm, j, count);
    };
    const Real mean =
        sum_over<4>(norm.width, [&](Vector sum, Index j, Index count)
                                    SAMPAN_INLINE_LAMBDA { return sum + g(j, count); }) /
        width;
    const Real slope =
        sum_over<4>(norm.width,
                    [&](Vector sum, Index j, Index count) SAMPAN_INLINE_LAMBDA {
                      return hn::MulAdd(g(j, count), first_lanes(row.at(j, count), count, zeros()),
                                        sum);
                    }) /
        width;
    for_each_vector(norm.width, [&](Index j, Index count) SAMPAN_INLINE_LAMBDA {
      const Vector rest = hn::NegMulAdd(row.at(j, count), splat(slope), g(j, count) - splat(mean));
      store(rest * splat(row.factor()), dx + j, count);
    });
  }
}

constexpr LayerNormKernels kKernels{normalize, gradient};

}  // namespace
}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
SAMPAN_EXPORT_KERNELS(LayerNormKernels)
#endif

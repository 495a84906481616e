#include <algorithm>

#include "sampan/backend/cpu/microkernels.h"
#include "sampan/backend/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sampan/backend/cpu/simd/attention.cc"
#include <hwy/foreach_target.h>

#include "sampan/backend/cpu/simd/math-inl.h"
#include "sampan/backend/cpu/simd/row_sums-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

void additive_scores(const Real* keys, const Real* query, const Real* v, Index rows, Index width,
                     Real* scores) {
  for (Index r = 0; r < rows; ++r) {
    const Real* key = keys + (r * width);
    scores[r] = sum_over<1>(width, [=](Vector sum, Index j, Index count) SAMPAN_INLINE_LAMBDA {
      return hn::MulAdd(load(v + j, count), tanh(load(key + j, count) + load(query + j, count)),
                        sum);
    });
  }
}

void additive_scores_gradient(const Real* keys, const Real* query, const Real* v,
                              const Real* d_scores, Index rows, Index width, Real* d_query,
                              Real* d_keys, Real* d_v) {
  if (d_query != nullptr) std::fill_n(d_query, width, 0);
  for (Index r = 0; r < rows; ++r) {
    const Vector d_score = splat(d_scores[r]);
    for_each_vector(width, [&](Index j, Index count) SAMPAN_INLINE_LAMBDA {
      const Vector hidden = tanh(load(keys + (r * width) + j, count) + load(query + j, count));
      const Vector d_sum = d_score * load(v + j, count) * derivative<Activation::kTanh>(hidden);
      if (d_query != nullptr) add_to(d_sum, d_query + j, count);
      if (d_keys != nullptr) add_to(d_sum, d_keys + (r * width) + j, count);
      if (d_v != nullptr) add_to(d_score * hidden, d_v + j, count);
    });
  }
}

void dot_scores(const Real* source, const Real* query, Index rows, Index width, Real* scores) {
  for (Index r = 0; r < rows; ++r) scores[r] = dot(source + (r * width), query, width);
}

void weighted_sum(const Real* source, const Real* weights, Index rows, Index width, Real* out) {
  sum_rows({.rows = {source, width}, .weights = weights}, {0, rows}, width, false, out);
}

void add_outer(const Real* weights, const Real* vector, Index rows, Index width, Real* source) {
  for (Index r = 0; r < rows; ++r) {
    const Vector weight = splat(weights[r]);
    Real* row = source + (r * width);
    for_each_vector(width, [&](Index j, Index count) SAMPAN_INLINE_LAMBDA {
      store(hn::MulAdd(weight, load(vector + j, count), load(row + j, count)), row + j, count);
    });
  }
}

constexpr AttentionMicrokernels kKernels{additive_scores, additive_scores_gradient, dot_scores,
                                         weighted_sum, add_outer};

}  // namespace
}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
SAMPAN_EXPORT_KERNELS(AttentionMicrokernels)
#endif

#include <algorithm>
#include <cmath>

#include "sampan/backend/cpu/microkernels.h"
#include "sampan/backend/cpu/tables.h"

namespace sampan::cpu {
namespace {

void additive_scores(const Real* keys, const Real* query, const Real* v, Index rows, Index width,
                     Real* scores) {
  for (Index r = 0; r < rows; ++r) {
    Real sum = 0;
    for (Index j = 0; j < width; ++j) sum += v[j] * std::tanh(keys[(r * width) + j] + query[j]);
    scores[r] = sum;
  }
}

void additive_scores_gradient(const Real* keys, const Real* query, const Real* v,
                              const Real* d_scores, Index rows, Index width, Real* d_query,
                              Real* d_keys, Real* d_v) {
  if (d_query != nullptr) std::fill_n(d_query, width, 0);
  for (Index r = 0; r < rows; ++r) {
    for (Index j = 0; j < width; ++j) {
      const Real hidden = std::tanh(keys[(r * width) + j] + query[j]);
      const Real d_sum = d_scores[r] * v[j] * (1 - (hidden * hidden));
      if (d_query != nullptr) d_query[j] += d_sum;
      if (d_keys != nullptr) d_keys[(r * width) + j] += d_sum;
      if (d_v != nullptr) d_v[j] += d_scores[r] * hidden;
    }
  }
}

void dot_scores(const Real* source, const Real* query, Index rows, Index width, Real* scores) {
  for (Index r = 0; r < rows; ++r) {
    Real sum = 0;
    for (Index j = 0; j < width; ++j) sum += source[(r * width) + j] * query[j];
    scores[r] = sum;
  }
}

void weighted_sum(const Real* source, const Real* weights, Index rows, Index width, Real* out) {
  std::fill_n(out, width, 0);
  for (Index r = 0; r < rows; ++r) {
    for (Index j = 0; j < width; ++j) out[j] += weights[r] * source[(r * width) + j];
  }
}

void add_outer(const Real* weights, const Real* vector, Index rows, Index width, Real* source) {
  for (Index r = 0; r < rows; ++r) {
    for (Index j = 0; j < width; ++j) source[(r * width) + j] += weights[r] * vector[j];
  }
}

}  // namespace

template <>
const AttentionMicrokernels* reference_kernels() {
  static constexpr AttentionMicrokernels kKernels{additive_scores, additive_scores_gradient,
                                                  dot_scores, weighted_sum, add_outer};
  return &kKernels;
}

}  // namespace sampan::cpu

#pragma once

#include "sampan/base/types.h"

namespace sampan {

// Each kernel serves one query against its own `rows` source rows, [rows][width], read in place.
struct AttentionKernels {
  // scores[r] = sum_j v[j] * tanh(keys[r][j] + query[j])
  void (*additive_scores)(const Real* keys, const Real* query, const Real* v, Index rows,
                          Index width, Real* scores);
  // Sets d_query [width], and adds to d_keys [rows][width] and d_v [width]. Each may be null.
  void (*additive_scores_gradient)(const Real* keys, const Real* query, const Real* v,
                                   const Real* d_scores, Index rows, Index width, Real* d_query,
                                   Real* d_keys, Real* d_v);
  // scores[r] = source[r] . query
  void (*dot_scores)(const Real* source, const Real* query, Index rows, Index width, Real* scores);
  // out = sum_r weights[r] * source[r]
  void (*weighted_sum)(const Real* source, const Real* weights, Index rows, Index width, Real* out);
  // source[r] += weights[r] * vector
  void (*add_outer)(const Real* weights, const Real* vector, Index rows, Index width, Real* source);
};

}  // namespace sampan

#pragma once

// The inner loops of the CPU's kernels, compiled for each instruction set. They run on the calling
// thread.

#include "sampan/backend/matmul.h"
#include "sampan/backend/pooling.h"
#include "sampan/backend/self_attention.h"

namespace sampan::cpu {

struct MatmulMicrokernels {
  // Packed weights are panels of this many columns, the last one padded.
  Index panel_width;
  Index (*packed_size)(Index inner, Index columns);
  // Packs `panels` of W. `weights` is [inner][columns], or [columns][inner] if `transposed`.
  void (*pack)(ConstMatrix weights, bool transposed, Index inner, Index columns, Range panels,
               Real* packed);
  // Sets the columns of those panels, and leaves the epilogue to the caller.
  void (*multiply)(const Matmul& matmul, Range panels);
  void (*multiply_transposed)(const TransposedMatmul& matmul);
  // out[c][r] = in[r][c]
  void (*transpose)(ConstMatrix in, Index rows, Index columns, Matrix out);

  Range panels(Index columns) const { return {0, divide_up(columns, panel_width)}; }
};

// The same for weights in a short form. The packed form is bytes, whose size counts in Reals.
struct CompactMatmulMicrokernels {
  Index panel_width;
  Index (*packed_size)(Index inner, Index columns);
  void (*pack)(const WeightView& weights, Range panels, Real* packed);
  void (*multiply)(const Matmul& matmul, Range panels);
};

struct Bfloat16Microkernels : CompactMatmulMicrokernels {};
struct Int8Microkernels : CompactMatmulMicrokernels {};

// Each kernel serves one head of one sequence.
struct SelfAttentionMicrokernels {
  // The Reals of scratch that either kernel needs for up to this many keys.
  Index (*scratch_size)(Index keys, Index head_size);
  // For some of the sequence's queries, counted from its first.
  void (*attend)(const SelfAttention& attention, Index sequence, Index head, Range queries,
                 Real* scratch, Real* y);
  // Adds to the gradients of k, v and the bias, and sets that of q.
  void (*gradient)(const SelfAttention& attention, Index sequence, Index head, const Real* dy,
                   Real* scratch, const SelfAttentionGradients& d);
};

// Each kernel serves one query against its own `rows` source rows, [rows][width], read in place.
struct AttentionMicrokernels {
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

struct PoolingMicrokernels {
  // Sets those lines of y; a line is all the positions that differ only in width.
  void (*pool)(const Pooling& pooling, const Real* x, Range lines, Real* y);
  // Sets dx. The averages read neither x nor y.
  void (*pool_gradient)(const Pooling& pooling, const Real* x, const Real* y, const Real* dy,
                        Real* dx);
};

// y = (x - mean) * scale + shift, limited to [low, high]. The arrays are [channels].
struct Normalization {
  Index channels = 0;
  const Real* mean = nullptr;
  const Real* scale = nullptr;
  const Real* shift = nullptr;
  Real low = 0;
  Real high = 0;
};

// Matrices are [rows][channels], and `sums` is [2][channels]. Below, g is dy where y lies strictly
// between its limits, and 0 elsewhere.
struct BatchNormMicrokernels {
  // The column sums of d and of d * d, where d is x less its first row. Unlike the sums of x
  // itself, these give the variance without cancellation.
  void (*deviation_sums)(const Real* x, Index rows, Index channels, Real* sums);
  // y may be x.
  void (*normalize)(const Normalization& form, const Real* x, Index rows, Real* y);
  // The column sums of g and of g * (x - mean).
  void (*gradient_sums)(const Normalization& form, const Real* x, const Real* dy, Index rows,
                        Real* sums);
  // dx = g * scale + (x - mean) * slope + offset. It may be x or dy.
  void (*gradient)(const Normalization& form, const Real* slope, const Real* offset, const Real* x,
                   const Real* dy, Index rows, Real* dx);
};

}  // namespace sampan::cpu

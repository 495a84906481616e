#pragma once

// Kernels that only a GPU has: each does for a whole batch what the CPU's ops do in a loop.

#include "sampan/backend/rows.h"

namespace sampan {

struct BatchKernels {
  // MatmulKernels::multiply with W as it is stored: [depth][columns], or [columns][depth] if
  // `transposed`. The product's `packed` and `panels` are not read.
  void (*multiply)(const Matmul& product, ConstMatrix weights, bool transposed);
  // Transposes each of `count` consecutive matrices of [rows][columns].
  void (*transpose)(const Real* in, Index count, Index rows, Index columns, Real* out);

  // Softmax over each run of single numbers, and its gradient. Results may overwrite arguments.
  void (*segment_softmax)(Segments segments, const Real* in, Real* out);
  void (*segment_softmax_gradient)(Segments segments, const Real* y, const Real* dy, Real* dx);

  // out[r] = -ln p[r][labels[r]]
  void (*cross_entropy)(const Real* p, const Index* labels, Index rows, Index width, Real* out);
  // dx[r][labels[r]] = -dy[r] / p[r][labels[r]], and 0 elsewhere. `dx` may be `p`.
  void (*cross_entropy_gradient)(const Real* p, const Index* labels, const Real* dy, Index rows,
                                 Index width, Real* dx);
  // RowKernels::dropout, with a key for each row.
  void (*dropout)(const Real* in, const RandomKey* keys, Real rate, Index rows, Index width,
                  Real* out);

  // For averages of parameters, whose sums are device memory too. sums += factor * weights
  void (*add_to_sums)(double* sums, const Real* weights, Index count, double factor);
  // out = (sums + previous) / divisor. `previous` is optional.
  void (*take_sums)(const double* sums, const Real* previous, Index count, double divisor,
                    Real* out);
};

// Slot s has row s of every [slots][width] matrix, the scores of run s, and as many rows of the
// source, from first_rows[s] on. Slots may share source rows.
struct AttentionSlots {
  Segments scores;
  const Index* first_rows = nullptr;
  Index width = 0;
};

// AttentionKernels for many queries at once.
struct SlotAttentionKernels {
  // With v, additive scores; with null, dot products.
  void (*scores)(const AttentionSlots& slots, const Real* keys, const Real* queries, const Real* v,
                 Real* scores);
  void (*weighted_sum)(const AttentionSlots& slots, const Real* source, const Real* weights,
                       Real* out);
  void (*additive_query_gradient)(const AttentionSlots& slots, const Real* keys,
                                  const Real* queries, const Real* v, const Real* d_scores,
                                  Real* d_queries);
  // Sets d_keys [source_rows][width] and d_v [width].
  void (*additive_source_gradient)(const AttentionSlots& slots, const Real* keys,
                                   const Real* queries, const Real* v, const Real* d_scores,
                                   Index source_rows, Real* d_keys, Real* d_v);
  // Sets each of the source's rows to the sum, over its slots, of its weight times their vector.
  void (*outer_sum)(const AttentionSlots& slots, const Real* weights, const Real* vectors,
                    Index source_rows, Real* source);
};

// The rows of `scores` and of every array like it are numbered by the runs' starts.
struct CrfBatch {
  Segments samples;
  Index tags = 0;
  const Real* scores = nullptr;   // [rows][tags]
  const Real* weights = nullptr;  // [2 + tags][tags]: first tags, last tags, transitions
};

struct CtcBatch {
  Segments frames;
  Segments label_runs;
  const Index* labels = nullptr;  // none is the blank
  Index classes = 0;
  Index blank = 0;
  bool takes_logits = false;
  bool norm_by_times = false;
  const Real* x = nullptr;  // [frames][classes]
};

// The caller has checked the labels. An empty sample costs 0.
struct LatticeKernels {
  void (*crf_cost)(const CrfBatch& batch, const Index* labels, Real* costs);
  // Sets d_scores and d_weights; either may be null.
  void (*crf_gradient)(const CrfBatch& batch, const Index* labels, const Real* d_costs,
                       Real* d_scores, Real* d_weights);
  // `allowed` is null or [tags][tags]. False if some sample has no permitted path with a finite
  // score.
  bool (*crf_best_path)(const CrfBatch& batch, const Index* allowed, Index* path);
  // `slopes` is null or like x, for the gradient of each sample's cost. A sample with too few
  // frames gets zeros, and one with a negative probability costs NaN.
  void (*ctc)(const CtcBatch& batch, Real* costs, Real* gradients);
};

}  // namespace sampan

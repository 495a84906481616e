#pragma once

#include "sampan/backend/rows.h"

namespace sampan {

// Queries, each of which reads its own consecutive rows of the source in place. Query q has segment
// q of the scores, with one score for each row from first_rows[q] on. Arrays of scores begin at the
// first query's. Two queries read the same rows or have none in common.
struct Attention {
  Segments queries;
  const Index* first_rows = nullptr;
  Index width = 0;
  const Real* source = nullptr;   // [rows][width]
  const Real* vectors = nullptr;  // [queries][width]
  const Real* v = nullptr;        // [width]; null unless the scores are additive
  const Real* weights = nullptr;  // for each score: its attention weight, or its gradient
};

struct AttentionKernels {
  using Kernel = void (*)(const Attention& attention, Real* out);

  // v . tanh(row + vector) or, without v, row . vector
  Kernel scores;
  // For each query, the sum of its rows times their weights.
  Kernel weighted_sum;
  // The gradient of additive scores for the vectors.
  Kernel query_gradient;
  // The gradients of scores for the source and, if there is one, for v. Parallel: `shards` are
  // ranges of queries, no two of which read the same row.
  void (*source_gradient)(const Attention& attention, Segments shards, Index source_rows,
                          Real* d_source, Real* d_v);
};

}  // namespace sampan

#pragma once

#include <algorithm>
#include <cmath>
#include <span>

#include "sampan/backend/rows.h"

namespace sampan {

// For each head, softmax(q k' / sqrt(head_size) + bias) v within each sequence. A sequence has at
// most as many queries as keys, and query i stands at the position of key i.
struct SelfAttention {
  Segments queries;  // rows of q and of the result
  Segments keys;     // rows of k and v
  Index heads = 0;
  Index head_size = 0;
  bool causal = false;      // a query sees no later key
  const Real* q = nullptr;  // these three are [rows][heads * head_size]
  const Real* k = nullptr;
  const Real* v = nullptr;

  const Real* bias = nullptr;  // optional, [bias_rows][heads]
  Index bias_rows = 0;
  // The bias's row for each offset of a key from its query, with offset 0 in the middle. The two
  // ends also stand for all greater offsets.
  std::span<const Index> buckets;

  // Each attention weight is dropped at this rate, and the others are scaled up. The draw is
  // scalar::dropout_draw of the query's key and of key position * heads + head.
  Real dropout = 0;
  RowKeys dropout_keys;  // of the queries

  Index width() const { return heads * head_size; }
  Real scale() const { return 1 / std::sqrt(static_cast<Real>(head_size)); }
  Index bucket(Index offset) const {
    const Index reach = std::ssize(buckets) / 2;
    return buckets[reach + std::clamp(offset, -reach, reach)];
  }
};

struct SelfAttentionGradients {
  Real* q = nullptr;
  Real* k = nullptr;
  Real* v = nullptr;
  Real* bias = nullptr;  // optional, each query's share: [query rows][bias_rows][heads]
};

// Both are parallel, and need memory in proportion to the lengths, not to their squares. The
// gradient therefore computes the attention weights again.
struct SelfAttentionKernels {
  void (*attend)(const SelfAttention& attention, Real* y);
  void (*gradient)(const SelfAttention& attention, const Real* dy, const SelfAttentionGradients& d);
};

}  // namespace sampan

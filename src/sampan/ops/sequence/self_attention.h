#pragma once

#include <string_view>
#include <vector>

#include "sampan/graph/graph.h"

namespace sampan::ops {

// See SelfAttention in backend/self_attention.h.
struct SelfAttentionSettings {
  Index heads = 1;
  bool causal = false;
  std::vector<Index> buckets;  // empty unless there is a bias
  Real dropout = 0;
  RandomKey layer;
};

// Attention within each innermost sequence. q, k and v have one structure and width. The bias is
// optional, with a row for each bucket and a column for each head.
Var self_attention(Var q, Var k, Var v, Var bias, SelfAttentionSettings settings);

// The type of that op. A pass may leave its input 0, the queries, only each sequence's first rows.
struct AttendsWithinSequences {};

// The buckets of T5 and MPNet. Half of them serve the keys after the query. In each half, the first
// half hold one distance each, and the others grow geometrically up to `max_distance`.
std::vector<Index> relative_buckets(Index count, Index max_distance);

}  // namespace sampan::ops

// A thread takes one head of one query, or of one key, and computes each score where it needs it.

#include "sampan/backend/cuda/kernels/launch.h"
#include "sampan/backend/cuda/kernels/tables.h"

namespace sampan::cuda {
namespace {

// What turns a query's scores into attention weights, and their gradients back.
struct QuerySums {
  Real largest = 0;
  Real sum = 0;
  Real mean_gradient = 0;
};

// A SelfAttention on the device. Rows count from the first query and from the first key.
struct DeviceAttention {
  // One head of a query and of a key that it sees.
  struct Pair {
    Index sequence;
    Index query;
    Index key;
    Index head;
  };

  DeviceSegments queries;
  DeviceSegments keys;
  Index heads;
  Index head_size;
  bool causal;
  Real scale;
  In q;
  In k;
  In v;
  In bias;
  Ids buckets;
  Index reach;
  Real dropout;
  View<const RandomKey> dropout_keys;
  View<QuerySums> sums;  // [queries][heads]

  constexpr Index start(Index row, Index head) const { return ((row * heads) + head) * head_size; }
  constexpr Index offset(Pair p) const {
    return (p.key - keys.begin(p.sequence)) - (p.query - queries.begin(p.sequence));
  }
  constexpr bool sees(Pair p) const {
    return p.key < keys.end(p.sequence) && (!causal || offset(p) <= 0);
  }
  constexpr Pair first_pair(Index query, Index head) const {
    const Index sequence = queries.of(query);
    return {sequence, query, keys.begin(sequence), head};
  }
  constexpr Index bias_place(Pair p) const {
    const Index near = offset(p) < -reach ? -reach : offset(p);
    return (buckets[reach + (near > reach ? reach : near)] * heads) + p.head;
  }
  constexpr QuerySums& sums_of(Pair p) const { return sums[(p.query * heads) + p.head]; }

  constexpr Real dot(In by_query, In by_key, Pair p) const {
    Real sum = 0;
    for (Index j = 0; j < head_size; ++j)
      sum += by_query[start(p.query, p.head) + j] * by_key[start(p.key, p.head) + j];
    return sum;
  }
  constexpr void add(Real factor, In from, Out to) const {
    for (Index j = 0; j < head_size; ++j) to[j] += factor * from[j];
  }

  constexpr Real score(Pair p) const {
    return (dot(q, k, p) * scale) + (bias == nullptr ? 0 : bias[bias_place(p)]);
  }
  SAMPAN_SHARED Real weight(Pair p) const {
    return std::exp(score(p) - sums_of(p).largest) / sums_of(p).sum;
  }
  constexpr Real kept(Pair p) const {
    if (dropout == 0) return 1;
    const Index draw = scalar::dropout_draw(dropout_keys[p.query],
                                            ((p.key - keys.begin(p.sequence)) * heads) + p.head);
    return draw > scalar::dropout_threshold(dropout) ? 1 / (1 - dropout) : 0;
  }
  SAMPAN_SHARED Real score_gradient(In dy, Pair p) const {
    return weight(p) * ((kept(p) * dot(dy, v, p)) - sums_of(p).mean_gradient);
  }
};

// Holds what a DeviceAttention points to.
struct StagedAttention {
  explicit StagedAttention(const SelfAttention& all)
      : queries(all.queries),
        keys(all.keys),
        buckets(all.buckets.data(), std::ssize(all.buckets)),
        dropout_keys(all.dropout_keys, all.dropout > 0 ? queries.items() : 0),
        sums(queries.items() * all.heads),
        query_start(queries.first() * all.width()),
        key_start(keys.first() * all.width()),
        device{queries.segments(),
               keys.segments(),
               all.heads,
               all.head_size,
               all.causal,
               all.scale(),
               In(all.q) + query_start,
               In(all.k) + key_start,
               In(all.v) + key_start,
               all.bias,
               buckets.view(),
               std::ssize(all.buckets) / 2,
               all.dropout,
               dropout_keys.view(),
               sums.view()} {}

  StagedSegments queries;
  StagedSegments keys;
  Scratch<Index> buckets;
  Scratch<RandomKey> dropout_keys;
  Scratch<QuerySums> sums;
  Index query_start;
  Index key_start;
  DeviceAttention device;
};

void find_query_sums(const DeviceAttention& a, Index queries) {
  launch(queries, a.heads, [=] SAMPAN_SHARED(Index query, Index head) {
    DeviceAttention::Pair p = a.first_pair(query, head);
    QuerySums found{-kInfinity};
    for (; a.sees(p); ++p.key) {
      const Real score = a.score(p);
      const Real largest = score > found.largest ? score : found.largest;
      found = {largest,
               (found.sum * std::exp(found.largest - largest)) + std::exp(score - largest)};
    }
    a.sums_of(p) = found;
  });
}

void attend_within(const SelfAttention& all, Out result) {
  const StagedAttention staged(all);
  const DeviceAttention a = staged.device;
  const Out y = result + staged.query_start;
  find_query_sums(a, staged.queries.items());
  fill(y, staged.queries.items() * all.width(), 0);
  launch(staged.queries.items(), a.heads, [=] SAMPAN_SHARED(Index query, Index head) {
    for (DeviceAttention::Pair p = a.first_pair(query, head); a.sees(p); ++p.key) {
      a.add(a.weight(p) * a.kept(p), a.v + a.start(p.key, head), y + a.start(query, head));
    }
  });
}

void attend_within_gradient(const SelfAttention& all, In d_result,
                            const SelfAttentionGradients& d) {
  const StagedAttention staged(all);
  const DeviceAttention a = staged.device;
  const In dy = d_result + staged.query_start;
  const Out dq = Out(d.q) + staged.query_start;
  const Out dk = Out(d.k) + staged.key_start;
  const Out dv = Out(d.v) + staged.key_start;
  const Index bias_width = d.bias == nullptr ? 0 : all.bias_rows * all.heads;
  const Out d_bias = Out(d.bias) + (staged.queries.first() * bias_width);
  find_query_sums(a, staged.queries.items());
  fill(dq, staged.queries.items() * all.width(), 0);
  fill(dk, staged.keys.items() * all.width(), 0);
  fill(dv, staged.keys.items() * all.width(), 0);
  fill(d_bias, staged.queries.items() * bias_width, 0);
  launch(staged.queries.items(), a.heads, [=] SAMPAN_SHARED(Index query, Index head) {
    const DeviceAttention::Pair first = a.first_pair(query, head);
    for (DeviceAttention::Pair p = first; a.sees(p); ++p.key) {
      a.sums_of(p).mean_gradient += a.weight(p) * a.kept(p) * a.dot(dy, a.v, p);
    }
    for (DeviceAttention::Pair p = first; a.sees(p); ++p.key) {
      const Real d_score = a.score_gradient(dy, p);
      a.add(d_score * a.scale, a.k + a.start(p.key, head), dq + a.start(query, head));
      if (bias_width > 0) d_bias[(query * bias_width) + a.bias_place(p)] += d_score;
    }
  });
  launch(staged.keys.items(), a.heads, [=] SAMPAN_SHARED(Index key, Index head) {
    const Index sequence = a.keys.of(key);
    for (Index query = a.queries.begin(sequence); query < a.queries.end(sequence); ++query) {
      const DeviceAttention::Pair p{sequence, query, key, head};
      if (!a.sees(p)) continue;
      a.add(a.score_gradient(dy, p) * a.scale, a.q + a.start(query, head), dk + a.start(key, head));
      a.add(a.weight(p) * a.kept(p), dy + a.start(query, head), dv + a.start(key, head));
    }
  });
}

}  // namespace

void add_self_attention_kernels(Tables& tables) {
  tables.self_attention = {Entry<attend_within>(), Entry<attend_within_gradient>()};
}

}  // namespace sampan::cuda

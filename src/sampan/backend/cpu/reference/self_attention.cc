#include <algorithm>
#include <cmath>
#include <numeric>

#include "sampan/backend/cpu/microkernels.h"
#include "sampan/backend/cpu/tables.h"
#include "sampan/backend/scalar.h"

namespace sampan::cpu {
namespace {

// One head of one query, with its attention weights in the scratch.
struct AttendingQuery {
  AttendingQuery(const SelfAttention& attention, Index sequence, Index head, Index position,
                 Real* scratch)
      : all(attention),
        head(head),
        row(all.queries[sequence].begin + position),
        first_key(all.keys[sequence].begin),
        weights(scratch, all.causal ? position + 1 : all.keys[sequence].size()) {
    for (Index key = 0; key < std::ssize(weights); ++key) {
      weights[key] = dot(all.q + own(), all.k + of(key)) * all.scale();
      if (all.bias != nullptr)
        weights[key] += all.bias[(all.bucket(key - position) * all.heads) + head];
    }
    const Real largest = *std::max_element(weights.begin(), weights.end());
    for (Real& weight : weights) weight = std::exp(weight - largest);
    const auto sum = static_cast<Real>(std::accumulate(weights.begin(), weights.end(), 0.0));
    for (Real& weight : weights) weight /= sum;
  }

  // Where the head's columns begin in the query's row, and in a key's.
  Index own() const { return (row * all.width()) + (head * all.head_size); }
  Index of(Index key) const { return ((first_key + key) * all.width()) + (head * all.head_size); }

  Real dot(const Real* a, const Real* b) const {
    return static_cast<Real>(std::inner_product(a, a + all.head_size, b, 0.0));
  }

  void add(Real factor, const Real* from, Real* to) const {
    for (Index j = 0; j < all.head_size; ++j) to[j] += factor * from[j];
  }

  // What dropout multiplies that key's weight by.
  Real kept(Index key) const {
    if (all.dropout == 0) return 1;
    const Index draw = scalar::dropout_draw(all.dropout_keys[row - all.queries.starts[0]],
                                            (key * all.heads) + head);
    return draw > scalar::dropout_threshold(all.dropout) ? 1 / (1 - all.dropout) : 0;
  }

  const SelfAttention& all;
  Index head;
  Index row;
  Index first_key;
  std::span<Real> weights;
};

Index weights_size(Index keys, Index /*head_size*/) { return keys; }

void attend_head(const SelfAttention& all, Index sequence, Index head, Range queries, Real* scratch,
                 Real* y) {
  for (Index position = queries.begin; position < queries.end; ++position) {
    const AttendingQuery query(all, sequence, head, position, scratch);
    std::fill_n(y + query.own(), all.head_size, 0);
    for (Index key = 0; key < std::ssize(query.weights); ++key) {
      query.add(query.weights[key] * query.kept(key), all.v + query.of(key), y + query.own());
    }
  }
}

void attend_head_gradient(const SelfAttention& all, Index sequence, Index head, const Real* dy,
                          Real* scratch, const SelfAttentionGradients& d) {
  for (Index position = 0; position < all.queries[sequence].size(); ++position) {
    const AttendingQuery query(all, sequence, head, position, scratch);
    const auto d_weight = [&](Index key) {
      return query.kept(key) * query.dot(dy + query.own(), all.v + query.of(key));
    };
    Real mean = 0;
    for (Index key = 0; key < std::ssize(query.weights); ++key)
      mean += query.weights[key] * d_weight(key);
    std::fill_n(d.q + query.own(), all.head_size, 0);
    for (Index key = 0; key < std::ssize(query.weights); ++key) {
      const Real d_score = query.weights[key] * (d_weight(key) - mean);
      query.add(d_score * all.scale(), all.k + query.of(key), d.q + query.own());
      query.add(d_score * all.scale(), all.q + query.own(), d.k + query.of(key));
      query.add(query.weights[key] * query.kept(key), dy + query.own(), d.v + query.of(key));
      if (d.bias == nullptr) continue;
      d.bias[(((query.row * all.bias_rows) + all.bucket(key - position)) * all.heads) + head] +=
          d_score;
    }
  }
}

}  // namespace

template <>
const SelfAttentionMicrokernels* reference_kernels() {
  static constexpr SelfAttentionMicrokernels kKernels{weights_size, attend_head,
                                                      attend_head_gradient};
  return &kKernels;
}

}  // namespace sampan::cpu

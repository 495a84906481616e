#include "sampan/backend/attention.h"

#include "sampan/backend/cpu/backends.h"
#include "sampan/base/thread_pool.h"

namespace sampan::cpu {
namespace {

// Where one query begins in each array.
struct Query {
  Query(const Attention& all, Index number)
      : rows(all.queries[number].size()),
        first_score(all.queries.starts[number] - all.queries.starts[0]),
        source(all.first_rows[number] * all.width),
        vector(number * all.width) {}

  Index rows;
  Index first_score;
  Index source;
  Index vector;
};

void scores(const CpuBackend& backend, const Attention& all, Real* out) {
  const AttentionMicrokernels& micro = *backend.micro.attention;
  for (Index number = 0; number < all.queries.count; ++number) {
    const Query q(all, number);
    const Real* const keys = all.source + q.source;
    if (all.v != nullptr) {
      micro.additive_scores(keys, all.vectors + q.vector, all.v, q.rows, all.width,
                            out + q.first_score);
    } else {
      micro.dot_scores(keys, all.vectors + q.vector, q.rows, all.width, out + q.first_score);
    }
  }
}

void weighted_sum(const CpuBackend& backend, const Attention& all, Real* out) {
  for (Index number = 0; number < all.queries.count; ++number) {
    const Query q(all, number);
    backend.micro.attention->weighted_sum(all.source + q.source, all.weights + q.first_score,
                                          q.rows, all.width, out + q.vector);
  }
}

void query_gradient(const CpuBackend& backend, const Attention& all, Real* out) {
  for (Index number = 0; number < all.queries.count; ++number) {
    const Query q(all, number);
    backend.micro.attention->additive_scores_gradient(all.source + q.source, all.vectors + q.vector,
                                                      all.v, all.weights + q.first_score, q.rows,
                                                      all.width, out + q.vector, nullptr, nullptr);
  }
}

void source_gradient(const CpuBackend& backend, const Attention& all, Segments shards,
                     Index source_rows, Real* d_source, Real* d_v) {
  const AttentionMicrokernels& micro = *backend.micro.attention;
  const Index width = all.width;
  std::fill_n(d_source, source_rows * width, 0);
  const auto sums = Array<Real>::filled(shards.count * width, 0);
  parallel_tasks(shards.count, [&](Index shard) {
    for (Index number = shards[shard].begin; number < shards[shard].end; ++number) {
      const Query q(all, number);
      const Real* const weights = all.weights + q.first_score;
      if (all.v != nullptr) {
        micro.additive_scores_gradient(all.source + q.source, all.vectors + q.vector, all.v,
                                       weights, q.rows, width, nullptr, d_source + q.source,
                                       sums.data() + (shard * width));
      } else {
        micro.add_outer(weights, all.vectors + q.vector, q.rows, width, d_source + q.source);
      }
    }
  });
  if (all.v != nullptr) backend.rows->column_sums({sums.data(), width}, shards.count, width, d_v);
}

}  // namespace

const AttentionKernels* attention_kernels(Isa isa) {
  return bind_kernels<AttentionKernels, scores, weighted_sum, query_gradient, source_gradient>(isa);
}

}  // namespace sampan::cpu

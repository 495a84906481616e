#include <numeric>

#include "sampan/backend/cuda/kernels/steps.h"
#include "sampan/backend/cuda/kernels/tables.h"

namespace sampan::cuda {
namespace {

template <class Work>
void run_for_queries(const Attention& attention, Work work) {
  if (attention.queries.count == 0) return;
  run_for_rows(attention.queries, attention.queries.starts[0], attention.first_rows, {}, work);
}

void attention_scores(const Attention& attention, Out scores) {
  run_for_queries(attention, ScoresCommand{{}, AttentionViews(attention), scores});
}

void weighted_sum(const Attention& attention, Out out) {
  run_for_queries(attention, WeightedSumCommand{{}, AttentionViews(attention), false, out});
}

void query_gradient(const Attention& attention, Out d_queries) {
  run_for_queries(attention, WeightedSumCommand{{}, AttentionViews(attention), true, d_queries});
}

// The queries that read a row of the source, as a range of a list, and its place among their rows.
struct Readers {
  Index begin = 0;
  Index end = 0;
  Index position = 0;
};

struct Reader {
  Index query;
  Index first_score;
};

// A counting sort of the queries by their first rows.
std::pair<std::vector<Readers>, std::vector<Reader>> find_readers(const Attention& attention,
                                                                  Index source_rows) {
  const Segments queries = attention.queries;
  std::vector<Index> next(source_rows + 1);
  for (Index q = 0; q < queries.count; ++q) {
    if (!queries[q].empty()) ++next[attention.first_rows[q] + 1];
  }
  std::partial_sum(next.begin(), next.end(), next.begin());
  std::vector<Readers> rows(source_rows);
  std::vector<Reader> readers(next.back());
  for (Index q = 0; q < queries.count; ++q) {
    if (queries[q].empty()) continue;
    const Index first = attention.first_rows[q];
    if (rows[first].end == 0) rows[first] = {next[first], next[first], 0};
    readers[rows[first].end++] = {q, queries[q].begin - queries.starts[0]};
  }
  for (Index row = 0; row < source_rows; ++row) {
    const Readers own = rows[row];
    if (own.end == 0 || own.position > 0) continue;
    for (Index k = 1; k < queries[readers[own.begin].query].size(); ++k)
      rows[row + k] = {own.begin, own.end, k};
  }
  return {std::move(rows), std::move(readers)};
}

void source_gradient(const Attention& attention, Segments /*shards*/, Index source_rows,
                     Out d_source, Out d_v) {
  const auto [host_rows, host_readers] = find_readers(attention, source_rows);
  const Staged<Readers> staged_rows(host_rows);
  const Staged<Reader> staged_readers(host_readers);
  const View<const Readers> rows = staged_rows.view();
  const View<const Reader> readers = staged_readers.view();
  const AttentionViews a(attention);
  const Scratch<Real> scratch(attention.v != nullptr ? source_rows * a.columns : 0);
  const Out shares_of_v = scratch.view();
  launch(source_rows, a.columns, [=] SAMPAN_SHARED(Index row, Index j) {
    const Readers own = rows[row];
    Real sum = 0;
    Real share = 0;
    SAMPAN_UNROLL
    for (Index i = own.begin; i < own.end; ++i) {
      const Reader reader = readers[i];
      const Real d_score = a.weights[reader.first_score + own.position];
      if (a.v == nullptr) {
        sum += d_score * a.vectors[(reader.query * a.columns) + j];
        continue;
      }
      const Real hidden = a.hidden(row, reader.query, j);
      sum += d_score * a.slope(hidden, j);
      share += d_score * hidden;
    }
    d_source[(row * a.columns) + j] = sum;
    if (a.v != nullptr) shares_of_v[(row * a.columns) + j] = share;
  });
  if (attention.v != nullptr)
    sum_columns(shares_of_v, a.columns, source_rows, a.columns, false, d_v);
}

}  // namespace

void add_attention_kernels(Tables& tables) {
  tables.attention = {Entry<attention_scores>(), Entry<weighted_sum>(), Entry<query_gradient>(),
                      Entry<source_gradient>()};
}

}  // namespace sampan::cuda

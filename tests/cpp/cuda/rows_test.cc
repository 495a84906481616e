#include "rig.h"
#include "sampan/backend/attention.h"

namespace sampan::test {
namespace {

// Long enough to be shared by several threads, and to need their results folded.
const std::vector<Index> kRunLengths{3, 0, 1, 600, 0, 40};
constexpr Index kRunCount = 6;
constexpr Index kFirstRow = 2;
constexpr Index kRunRows = kFirstRow + 644;

TEST_CASE("gathering and scattering") {
  for (const Index rows : {0, 1, 90}) {
    for (const Index width : {0, 1, 7}) {
      compare_sides(text(rows, " rows of ", width), [&](Side& side) {
        const RowKernels& kernels = *side.backend().rows;
        const Real* const in = side.random(rows * width);
        const Index* const index = side.random_ids(rows, -1, 3);
        Real* const table = side.random(3 * width);
        kernels.gather(table, index, rows, width, side.random(rows * width));
        kernels.scatter_add(in, index, rows, width, table);
        kernels.scatter_argmax(in, side.random_ids(rows * width, -1, 3), rows, width, table);
        const Index* const columns = side.random_ids(width, 0, 5);
        Real* const narrow = side.random(rows * 5);
        kernels.gather_columns(narrow, 5, columns, rows, width, side.random(rows * width));
        kernels.scatter_columns(in, width, columns, rows, 5, narrow);
      });
    }
  }
}

TEST_CASE("sums and maxima of runs") {
  for (int choice = 0; choice < 8; ++choice) {
    const Index width = choice % 3 == 0 ? 1 : 3;
    compare_sides(text("runs ", choice), [&](Side& side) {
      const RowKernels& kernels = *side.backend().rows;
      const Segments segments = side.segments(kFirstRow, kRunLengths);
      const Index* const index = (choice & 1) != 0 ? side.random_ids(kRunRows, -1, 50) : nullptr;
      const Real* const weights = (choice & 2) != 0 ? side.random(kRunRows) : nullptr;
      const Real* const in = side.random(kRunRows * width);
      kernels.segment_sum(segments, index, weights, in, width, choice >= 4,
                          side.random(kRunCount * width));
      kernels.segment_sum({0, segments.starts}, index, weights, in, width, false, nullptr);
      const Real* const tied = side.tied(kRunRows * width, choice >= 4);
      Index* const argmax = side.random_ids(kRunCount * width, 0, 9);
      kernels.segment_max(segments, tied, width, side.random(kRunCount * width), argmax);
    });
  }
}

TEST_CASE("kernels of whole rows") {
  constexpr Index kRows = 3;
  for (const Index width : {1, 5, 70, 600}) {
    compare_sides(text("rows of ", width), [&](Side& side) {
      const RowKernels& kernels = *side.backend().rows;
      Real* const x = side.random(kRows * width, -50, 50);
      Real* const dy = side.random(kRows * width);
      Real* const tied = side.tied(kRows * width, width == 70);
      Index* const labels = side.random_ids(kRows, 0, width);
      kernels.row_sums(dy, kRows, width, side.random(kRows));
      kernels.column_sums({dy, kRows}, width, 2, side.random(2));
      kernels.row_maxima(tied, kRows, width, side.random(kRows), labels);
      kernels.softmax(tied, kRows, width, side.random(kRows * width));
      kernels.softmax_cross_entropy(x, labels, kRows, width, side.random(kRows * width),
                                    side.random(kRows));
      kernels.softmax(x, kRows, width, x);
      kernels.softmax_gradient(x, dy, kRows, width, dy);
      kernels.softmax_cross_entropy_gradient(x, labels, side.random(kRows), kRows, width, x);
      kernels.dropout(tied, RandomKey(9), 0.3, width, tied);
    });
  }
}

TEST_CASE("cross-entropy and dropout of a batch") {
  constexpr Index kRows = 5, kWidth = 9;
  compare_sides("batch", [&](Side& side) {
    Real* const p = side.random(kRows * kWidth, 0.1, 1);
    Real* const x = side.random(kRows * kWidth);
    const Real* const dy = side.random(kRows);
    Real* const costs = side.random(kRows);
    const Index* const labels = side.random_ids(kRows, 0, kWidth);
    std::array<RandomKey, kRows> keys;
    for (Index r = 0; r < kRows; ++r) keys[r] = RandomKey().child(r);
    if (side.on_gpu()) {
      module().batch->cross_entropy(p, labels, kRows, kWidth, costs);
      module().batch->cross_entropy_gradient(p, labels, dy, kRows, kWidth, p);
      return module().batch->dropout(x, keys.data(), 0.5, kRows, kWidth, x);
    }
    for (Index r = 0; r < kRows; ++r) {
      const Real chosen = p[(r * kWidth) + labels[r]];
      costs[r] = -std::log(chosen);
      for (Index j = 0; j < kWidth; ++j) p[(r * kWidth) + j] = j == labels[r] ? -dy[r] / chosen : 0;
      side.backend().rows->dropout(x + (r * kWidth), keys[r], 0.5, kWidth, x + (r * kWidth));
    }
  });
}

TEST_CASE("softmax over runs") {
  compare_sides("runs", [&](Side& side) {
    const Segments segments = side.segments(kFirstRow, kRunLengths);
    Real* const y = side.random(kRunRows, -9, 9);
    Real* const dy = side.random(kRunRows);
    if (side.on_gpu()) {
      module().batch->segment_softmax(segments, y, y);
      return module().batch->segment_softmax_gradient(segments, y, dy, dy);
    }
    for (Index i = 0; i < segments.count; ++i) {
      const Index at = segments.starts[i];
      side.backend().rows->softmax(y + at, 1, kRunLengths[i], y + at);
      side.backend().rows->softmax_gradient(y + at, dy + at, 1, kRunLengths[i], dy + at);
    }
  });
}

TEST_CASE("attention of many slots") {
  constexpr Index kSlots = 5, kSourceRows = 50, kScores = kFirstRow + 86;
  for (const Index width : {1, 6, 70}) {
    compare_sides(text("width ", width), [&](Side& side) {
      const AttentionSlots slots{side.segments(kFirstRow, {3, 40, 0, 3, 40}),
                                 side.ids({1, 6, 4, 1, 6}), width};
      const Real* const keys = side.random(kSourceRows * width);
      const Real* const queries = side.random(kSlots * width);
      const Real* const v = side.random(width);
      const Real* const weights = side.random(kScores);
      Real* const additive = side.random(kScores);
      Real* const dots = side.random(kScores);
      Real* const sums = side.random(kSlots * width);
      Real* const d_queries = side.random(kSlots * width);
      Real* const d_keys = side.random(kSourceRows * width);
      Real* const outer = side.random(kSourceRows * width);
      Real* const d_v = side.random(width);
      if (side.on_gpu()) {
        const SlotAttentionKernels& kernels = *module().attention;
        kernels.scores(slots, keys, queries, v, additive);
        kernels.scores(slots, keys, queries, nullptr, dots);
        kernels.weighted_sum(slots, keys, weights, sums);
        kernels.additive_query_gradient(slots, keys, queries, v, weights, d_queries);
        kernels.additive_source_gradient(slots, keys, queries, v, weights, kSourceRows, d_keys,
                                         d_v);
        return kernels.outer_sum(slots, weights, queries, kSourceRows, outer);
      }
      const AttentionKernels& kernels = *side.backend().attention;
      std::fill_n(d_keys, kSourceRows * width, 0);
      std::fill_n(outer, kSourceRows * width, 0);
      std::fill_n(d_v, width, 0);
      for (Index s = 0; s < kSlots; ++s) {
        const Index at = slots.scores.starts[s];
        const Index rows = slots.scores.starts[s + 1] - at;
        const Index source = slots.first_rows[s] * width;
        const Real* const query = queries + (s * width);
        kernels.additive_scores(keys + source, query, v, rows, width, additive + at);
        kernels.dot_scores(keys + source, query, rows, width, dots + at);
        kernels.weighted_sum(keys + source, weights + at, rows, width, sums + (s * width));
        kernels.additive_scores_gradient(keys + source, query, v, weights + at, rows, width,
                                         d_queries + (s * width), d_keys + source, d_v);
        kernels.add_outer(weights + at, query, rows, width, outer + source);
      }
    });
  }
}

}  // namespace
}  // namespace sampan::test

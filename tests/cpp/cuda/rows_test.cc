#include "rig.h"
#include "sampan/backend/attention.h"

namespace sampan::test {
namespace {

// Long enough to be shared by several threads, and to need their results folded.
const std::vector<Index> kSegmentLengths{3, 0, 1, 600, 0, 40};
constexpr Index kSegmentCount = 6;
constexpr Index kFirstRow = 2;
constexpr Index kSegmentRows = kFirstRow + 644;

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

TEST_CASE("sums and maxima of segments") {
  for (int choice = 0; choice < 8; ++choice) {
    const Index width = choice % 3 == 0 ? 1 : 3;
    compare_sides(text("segments ", choice), [&](Side& side) {
      const RowKernels& kernels = *side.backend().rows;
      const Segments segments = side.segments(kFirstRow, kSegmentLengths);
      const Index* const index =
          (choice & 1) != 0 ? side.random_ids(kSegmentRows, -1, 50) : nullptr;
      const Real* const weights = (choice & 2) != 0 ? side.random(kSegmentRows) : nullptr;
      const Real* const in = side.random(kSegmentRows * width);
      kernels.segment_sum(segments, index, weights, in, width, choice >= 4,
                          side.random(kSegmentCount * width));
      kernels.segment_sum({0, segments.starts}, index, weights, in, width, false, nullptr);
      const Real* const tied = side.tied(kSegmentRows * width, choice >= 4);
      Index* const argmax = side.random_ids(kSegmentCount * width, 0, 9);
      kernels.segment_max(segments, tied, width, side.random(kSegmentCount * width), argmax);
    });
  }
}

TEST_CASE("kernels of whole rows") {
  constexpr Index kRows = 3;
  for (const Index width : {1, 5, 70, 600, 5000}) {
    compare_sides(text("rows of ", width), [&](Side& side) {
      const RowKernels& kernels = *side.backend().rows;
      Real* const x = side.random(kRows * width, -50, 50);
      Real* const dy = side.random(kRows * width);
      Real* const tied = side.tied(kRows * width, width == 70);
      Index* const labels = side.random_ids(kRows, 0, width);
      kernels.row_sums(dy, kRows, width, side.random(kRows));
      kernels.column_sums({dy, kRows}, width, 2, side.random(2));
      for (const Index top_k : {1, 3})
        kernels.misses(tied, labels, kRows, width, top_k, side.random(kRows));
      kernels.copy_and_pad(x, 1, kRows, width, side.random(kRows * width));
      kernels.row_maxima(tied, kRows, width, side.random(kRows), labels);
      kernels.softmax(tied, kRows, width, kNoSoftmaxFloor, side.random(kRows * width));
      kernels.softmax_cross_entropy(x, labels, kRows, width, kClassicSoftmaxFloor,
                                    side.random(kRows * width), side.random(kRows));
      kernels.softmax(x, kRows, width, kClassicSoftmaxFloor, x);
      kernels.softmax_gradient(x, dy, kRows, width, dy);
      kernels.softmax_cross_entropy_gradient(x, labels, side.random(kRows), kRows, width, x);
      const std::array<RandomKey, kRows> keys{RandomKey(9), RandomKey(8), RandomKey(7)};
      kernels.dropout(tied, {RandomKey(1), {kRows}, keys.data()}, 0.3, kRows, width, tied);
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
    const RowKernels& kernels = *side.backend().rows;
    kernels.cross_entropy(p, labels, kRows, kWidth, costs);
    kernels.cross_entropy_gradient(p, labels, dy, kRows, kWidth, p);
    kernels.dropout(x, {RandomKey(2), side.segments(4, {0, 3, 0, 2}), keys.data()}, 0.5, kRows,
                    kWidth, x);
  });
}

TEST_CASE("softmax over segments") {
  compare_sides("segments", [&](Side& side) {
    const Segments segments = side.segments(kFirstRow, kSegmentLengths);
    Real* const y = side.random(kSegmentRows, -9, 9);
    Real* const dy = side.random(kSegmentRows);
    side.backend().rows->segment_softmax(segments, y, kClassicSoftmaxFloor, y);
    side.backend().rows->segment_softmax_gradient(segments, y, dy, dy);
  });
}

TEST_CASE("attention of many slots") {
  constexpr Index kSlots = 5, kSourceRows = 50, kScores = kFirstRow + 86;
  for (const Index width : {1, 6, 70}) {
    compare_sides(text("width ", width), [&](Side& side) {
      const AttentionKernels& kernels = *side.backend().attention;
      Attention attention{.queries = side.segments(kFirstRow, {3, 40, 0, 3, 40}),
                          .first_rows = side.ids({1, 6, 4, 1, 6}),
                          .width = width,
                          .source = side.random(kSourceRows * width),
                          .vectors = side.random(kSlots * width),
                          .v = side.random(width),
                          .weights = side.random(kScores)};
      const Segments shards = side.segments(0, {kSlots});
      kernels.weighted_sum(attention, side.random(kSlots * width));
      kernels.query_gradient(attention, side.random(kSlots * width));
      for (const bool additive : {true, false}) {
        if (!additive) attention.v = nullptr;
        kernels.scores(attention, side.random(kScores));
        Real* const d_v = side.random(width);
        kernels.source_gradient(attention, shards, kSourceRows, side.random(kSourceRows * width),
                                d_v);
      }
    });
  }
}

}  // namespace
}  // namespace sampan::test

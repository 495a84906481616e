#include "rig.h"
#include "sampan/backend/layer_norm.h"
#include "sampan/backend/self_attention.h"

namespace sampan::test {
namespace {

TEST_CASE("self-attention") {
  constexpr Index kHeads = 2, kHeadSize = 3, kWidth = kHeads * kHeadSize, kRows = 90, kBuckets = 4;
  std::array<RandomKey, 6> draws;
  for (Index sample = 0; sample < 6; ++sample) draws[sample] = RandomKey().child(sample);
  for (int choice = 0; choice < 32; ++choice) {
    const auto flag = [&](int bit) { return (choice >> bit) % 2 == 1; };
    using Lengths = std::vector<Index>;
    const Lengths keys = flag(4) ? Lengths{0, 0} : Lengths{0, 5, 1, 0, 75, 0};
    const Lengths queries = flag(3) && !flag(4) ? Lengths{0, 1, 1, 0, 36, 0} : keys;
    compare_sides(text("attention ", choice), [&](Side& side) {
      const auto rows = [&] { return side.random(kRows * kWidth); };
      SelfAttention all{.queries = side.segments(2, queries),
                        .keys = side.segments(3, keys),
                        .heads = kHeads,
                        .head_size = kHeadSize,
                        .causal = flag(0),
                        .q = rows(),
                        .k = rows(),
                        .v = rows(),
                        .dropout = flag(1) ? Real{0.25} : 0};
      all.dropout_keys = {RandomKey(3), all.queries, draws.data()};
      SelfAttentionGradients d{rows(), rows(), rows()};
      if (flag(2)) {
        all.bias = side.random(kBuckets * kHeads);
        all.bias_rows = kBuckets;
        all.buckets = {side.ids({1, 1, 0, 2, 3}), 5};
        d.bias = side.random(kRows * kBuckets * kHeads);
      }
      side.backend().self_attention->attend(all, rows());
      side.backend().self_attention->gradient(all, rows(), d);
    });
  }
}

TEST_CASE("self-attention takes wide heads in small tiles, and refuses those that fit none") {
  const auto attend = [](Side& side, Index head_size) {
    const Segments rows = side.segments(0, {11});
    const auto array = [&] { return side.random(11 * head_size); };
    const SelfAttention all{rows, rows, 1, head_size, false, array(), array(), array()};
    side.backend().self_attention->attend(all, array());
    side.backend().self_attention->gradient(all, array(), {array(), array(), array()});
  };
  compare_sides("wide heads", [&](Side& side) { attend(side, 2000); });
  Side side(true);
  CHECK_THROWS_WITH_AS(attend(side, 20000), doctest::Contains("use more heads"), ModelError);
}

TEST_CASE("layer norm") {
  for (const Index rows : {0, 1, 7}) {
    for (const Index width : {1, 5, 70, 2100}) {
      for (const bool bare : {false, true}) {
        compare_sides(text(rows, " x ", width, bare ? " bare" : ""), [&](Side& side) {
          Real* const x = side.random(rows * width);
          Real* const dy = side.random(rows * width);
          LayerNorm norm{.rows = rows, .width = width, .epsilon = 0.1, .x = x};
          if (!bare) norm.gain = side.random(width);
          side.backend().layer_norm->gradient(norm, dy, bare ? side.random(rows * width) : dy);
          if (!bare) norm.addend = side.random(rows * width);
          if (!bare) norm.bias = side.random(width);
          side.backend().layer_norm->normalize(norm, bare ? side.random(rows * width) : x);
        });
      }
    }
  }
}

}  // namespace
}  // namespace sampan::test

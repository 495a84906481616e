// Self-attention and learned positions.

#include "sampan/layers/rules/rules.h"
#include "sampan/ops/core/matmul.h"
#include "sampan/ops/sequence/positions.h"
#include "sampan/ops/sequence/self_attention.h"
#include "sampan/ops/sparse/table.h"

namespace sampan {
namespace {

// The weights are four matrices, their four biases, and the table of the relative bias.
Var self_attention(Layer& layer) {
  constexpr int kProjections = 4;
  constexpr Index kFarthest = Index{1} << 20;
  layer.sequence();
  const Var x = layer.sized(0);
  const Index width = x.width();
  ops::SelfAttentionSettings settings{
      .heads = layer.count("num_heads"),
      .causal = layer.attrs().flag("causal"),
      .layer = RandomKey().child(layer.spec().name).child("attention")};
  if (width % settings.heads != 0)
    layer.fail("num_heads is ", settings.heads, ", but must divide its input's size, ", width);
  const Real dropout = layer.real("dropout", 0);
  if (!(dropout >= 0 && dropout < 1))
    layer.fail("dropout is ", dropout, ", but must be from 0 to below 1");
  if (layer.training()) settings.dropout = dropout;

  Var table;
  if (layer.has_weight(2 * kProjections)) {
    const Index count = layer.count("relative_buckets");
    const Index reach = layer.count("relative_distance");
    if (count < 4 || reach <= count / 4 || reach > kFarthest) {
      layer.fail("relative_buckets is ", count, " and relative_distance ", reach,
                 ", but there must be at least 4 buckets, and the distance must be above a quarter "
                 "of their number and at most ",
                 kFarthest);
    }
    table = layer.weight(2 * kProjections, count, settings.heads);
    settings.buckets = ops::relative_buckets(count, reach);
  }
  const auto project = [&](Var rows, int number) {
    const int bias = kProjections + number;
    return ops::matmul(rows, layer.weight(number, width, width),
                       layer.has_weight(bias) ? layer.weight(bias, 1, width) : Var());
  };
  const Var q = project(x, 0);
  const Var k = project(x, 1);
  const Var v = project(x, 2);
  return project(ops::self_attention(q, k, v, table, std::move(settings)), 3);
}

Var position_embedding(Layer& layer) {
  const bool skips = layer.has("ids");
  const int input = skips ? layer.position("ids") : 0;
  layer.sequence(input);
  const Index length = layer.count("max_length");
  const Index offset = layer.attrs().integer("offset", 0);
  if (offset < (skips ? 1 : 0))
    layer.fail("offset is ", offset, ", but must be at least ", skips ? 1 : 0);
  const Var places =
      skips ? ops::positions(layer.ids(input), length, offset, layer.attrs().integer("padding_id"))
            : ops::positions(layer.any(), length, offset, std::nullopt);
  return ops::lookup(places, layer.weight(0, length + offset, layer.size()));
}

}  // namespace

Rules transformer_rules() {
  return {{"self_attention", self_attention}, {"position_embedding", position_embedding}};
}

}  // namespace sampan

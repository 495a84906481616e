// Layers that reduce, spread or re-cut sequences.

#include "sampan/ops/sequence.h"

#include "sampan/layers/rules.h"
#include "sampan/ops/map.h"
#include "sampan/ops/shapes.h"

namespace sampan {
namespace {

using By = ops::Grouping::By;

// Also checks that the input has the level for it.
ops::Grouping grouping_of(const Layer& layer) {
  const bool parts = layer.attrs().string("agg_level", "non-seq") == "seq";
  const Var x = layer.sequence(0, parts ? 2 : 1);
  const Index stride = layer.attrs().integer("stride", -1);
  if (stride <= 0) return {parts ? By::kPart : By::kSample};
  if (x.level() != 1) {
    layer.fail("a stride needs ", level_name(1), ", but ", layer.input_spec(0).title(), " gives ",
               level_name(x.level()));
  }
  return {By::kWindow, stride};
}

Var pooling(Layer& layer) {
  const ops::Grouping grouping = grouping_of(layer);
  const Var x = layer.dense();
  const std::string type = layer.attrs().string("pooling_type", "max");
  if (type == "max") return ops::max_pool(x, grouping);
  if (type == "max_index") return ops::max_pool_rows(x, grouping);
  const Var sums = ops::sum_pool(x, grouping);
  if (type == "sum") return sums;
  if (type != "average" && type != "squarerootn") layer.fail("'", type, "' is no pooling type");
  return sums * ops::run_lengths(x, grouping, type == "average" ? -1 : -0.5);
}

Var first_seq(Layer& layer) {
  ops::Grouping grouping = grouping_of(layer);
  grouping.short_window_first = true;
  return ops::first_row(layer.sequence(), grouping);
}

Var last_seq(Layer& layer) {
  const ops::Grouping grouping = grouping_of(layer);
  return ops::last_row(layer.sequence(), grouping);
}

Var expand(Layer& layer) {
  const bool parts = layer.attrs().string("expand_level", "non-seq") == "seq";
  const Var like = layer.sequence(layer.position("expand_as"), parts ? 2 : 1);
  return ops::expand(layer.sequence(0, 0), like, {parts ? By::kPart : By::kSample});
}

Var seq_concat(Layer& layer) {
  layer.sequence(0);
  layer.sequence(1);
  return ops::concat_sequences(layer.dense(0), layer.dense(1));
}

}  // namespace

Rules sequence_rules() {
  return {
      {"pooling", pooling},
      {"first_seq", first_seq},
      {"last_seq", last_seq},
      {"expand", expand},
      {"seq_concat", seq_concat},
      {"seq_reshape",
       [](Layer& layer) { return ops::recut_sequences(layer.dense(), layer.size()); }},
  };
}

}  // namespace sampan

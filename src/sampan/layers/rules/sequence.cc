// Layers that reduce, repeat or re-cut sequences.

#include "sampan/ops/sequence/sequence.h"

#include "sampan/layers/rules/rules.h"
#include "sampan/ops/core/elementwise.h"
#include "sampan/ops/core/shapes.h"
#include "sampan/ops/sequence/row_conv.h"
#include "sampan/ops/sequence/slices.h"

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
  return sums * ops::segment_lengths(x, grouping, type == "average" ? -1 : -0.5);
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

Var row_conv(Layer& layer) {
  layer.sequence();
  return ops::row_conv(layer.dense(),
                       layer.weight(0, layer.attrs().integer("context_len"), layer.size()));
}

Var kmax_seq_score(Layer& layer) {
  layer.sequence();
  const Index count = layer.count("beam_size");
  return ops::best_positions(layer.dense(), count);
}

// Ids or dense rows; nothing if the layer has no such input.
Var positions(const Layer& layer, std::string_view role) {
  return layer.has(role) ? layer.sequence(layer.position(role), 0) : Var();
}

Var sub_nested_seq(Layer& layer) {
  return ops::choose_parts(layer.sequence(0, 2),
                           layer.sequence(layer.position("selected_indices"), 0));
}

Var seq_slice(Layer& layer) {
  if (!layer.has("starts") && !layer.has("ends")) layer.fail("it needs starts or ends");
  return ops::slices(layer.sequence(), positions(layer, "starts"), positions(layer, "ends"));
}

Var sub_seq(Layer& layer) {
  return ops::sub_sequences(layer.sequence(), layer.ids("offsets"), layer.ids("sizes"));
}

}  // namespace

Rules sequence_rules() {
  return {
      {"pooling", pooling},
      {"first_seq", first_seq},
      {"last_seq", last_seq},
      {"expand", expand},
      {"seq_concat", seq_concat},
      {"row_conv", row_conv},
      {"kmax_seq_score", kmax_seq_score},
      {"sub_nested_seq", sub_nested_seq},
      {"seq_slice", seq_slice},
      {"sub_seq", sub_seq},
      {"seq_reshape",
       [](Layer& layer) { return ops::recut_sequences(layer.dense(), layer.size()); }},
  };
}

}  // namespace sampan

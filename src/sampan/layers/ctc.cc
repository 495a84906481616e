#include "sampan/ops/ctc.h"

#include "sampan/layers/rules.h"

namespace sampan {
namespace {

Var ctc_cost(const Layer& layer, bool takes_logits) {
  layer.sequence(layer.position("input"));
  layer.sequence(layer.position("label"));
  return layer.cost(ops::ctc(layer.dense("input"), layer.ids("label"),
                             {.blank = layer.attrs().integer("blank"),
                              .takes_logits = takes_logits,
                              .norm_by_times = layer.attrs().flag("norm_by_times"),
                              .prepares_gradient = layer.training()}));
}

}  // namespace

Rules ctc_rules() {
  return {
      {"ctc", [](Layer& layer) { return ctc_cost(layer, false); }},
      {"warp_ctc", [](Layer& layer) { return ctc_cost(layer, true); }},
  };
}

}  // namespace sampan

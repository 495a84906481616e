#include "sampan/ops/structured/ctc.h"

#include "sampan/layers/rules/logits.h"
#include "sampan/layers/rules/rules.h"

namespace sampan {
namespace {

Var ctc_of(const Layer& layer, Var frames, bool takes_logits) {
  return ops::ctc(frames, layer.ids("label"),
                  {.blank = layer.attrs().integer("blank"),
                   .takes_logits = takes_logits,
                   .norm_by_times = layer.attrs().flag("norm_by_times"),
                   .prepares_gradient = layer.training()});
}

Var frames_of(const Layer& layer) {
  layer.sequence(layer.position("input"));
  layer.sequence(layer.position("label"));
  return layer.dense("input");
}

Var ctc(Layer& layer) {
  const Var p = frames_of(layer);
  Logits logits = logits_of(p);
  if (logits.value && logits.function == Logits::Function::kSigmoid) logits = {};
  return layer.cost(cost_from(
      logits, [&] { return ctc_of(layer, logits.value, true); },
      [&] {
        return ctc_of(layer, logits.value ? p : checked_probabilities(layer, p, "Softmax"), false);
      }));
}

}  // namespace

Rules ctc_rules() {
  return {
      {"ctc", ctc},
      {"warp_ctc", [](Layer& layer) { return layer.cost(ctc_of(layer, frames_of(layer), true)); }},
  };
}

}  // namespace sampan

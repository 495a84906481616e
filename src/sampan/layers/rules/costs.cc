// Costs that compare each row with its label.

#include <limits>

#include "sampan/layers/rules/logits.h"
#include "sampan/layers/rules/rules.h"
#include "sampan/ops/core/columns.h"
#include "sampan/ops/core/elementwise.h"
#include "sampan/ops/core/reductions.h"
#include "sampan/ops/core/require.h"
#include "sampan/ops/core/shapes.h"
#include "sampan/ops/core/softmax.h"
#include "sampan/ops/structured/in_batch_softmax.h"

namespace sampan {
namespace {

Var residual(const Layer& layer) {
  const auto [x, label] = ops::equally_wide(layer.dense("input"), layer.dense("label"));
  return x - label;
}

Var square_error(Layer& layer) {
  return layer.cost(ops::row_sums(ops::activate(residual(layer), Activation::kSquare)));
}

// -ln x[label]. `checked` gives x, if no activation vouches for it.
Var minus_log_at_label(const Layer& layer, Var x, FunctionRef<Var()> checked) {
  const Var labels = layer.ids("label");
  const Logits logits = logits_of(x);
  const auto from_logits = [&] {
    if (logits.function == Logits::Function::kSoftmax) {
      return ops::softmax_cross_entropy(logits.value, labels, kClassicSoftmaxFloor);
    }
    const Index width = x.width() != kVaries ? x.width() : layer.input_spec(0).size;
    const Var scores = ops::require_width(logits.value, width);
    const Var is_label = ops::with_layout(ops::one_hot(labels, width), scores);
    const Var own = ops::row_sums(ops::select(is_label, scores, ops::zeros_like(scores)));
    return softplus(ops::affine(own, -1));
  };
  return cost_from(logits, from_logits,
                   [&] { return ops::cross_entropy(logits.value ? x : checked(), labels); });
}

Var cross_entropy(Layer& layer) {
  const Var p = layer.dense("input");
  return layer.cost(
      minus_log_at_label(layer, p, [&] { return checked_probabilities(layer, p, "Softmax"); }));
}

Var cross_entropy_with_selfnorm(Layer& layer) {
  const Var x = layer.dense("input");
  const auto checked = [&] {
    return ops::require_within(x, 0, std::numeric_limits<Real>::infinity(),
                               text("the output of ", layer.input_spec(0).title()),
                               "positive; give that layer the activation Exp");
  };
  const Real alpha = layer.real("softmax_selfnorm_alpha");
  const Var log_sum = ops::activate(ops::row_sums(x), Activation::kLog);
  return layer.cost(minus_log_at_label(layer, x, checked) +
                    (log_sum * ops::affine(log_sum, alpha, 1)));
}

Var checked_targets(const Layer& layer, Var targets) {
  const LayerSpec& label = layer.input_spec(layer.position("label"));
  return ops::require_within(targets, 0, 1, text("the label from ", label.title()),
                             "a probability, from 0 to 1");
}

// Of each element.
Var binary_cross_entropy(const LogProbabilities& log, Var targets) {
  return (log.of_no * ops::affine(targets, 1, -1)) - (log.of_yes * targets);
}

Var binary_targets(const Layer& layer, Index width) {
  const Var label = layer.any("label");
  if (label.kind() == Kind::kIds) return ops::one_hot(label, width);
  const Var targets = ops::require_width(ops::dense(label), width);
  const std::string kind = layer.input_spec(layer.position("label")).attrs.string("kind", "");
  // An index that is listed twice is still just set.
  if (label.kind() == Kind::kSparse && kind != "sparse_float") return ops::clamp(targets, 0, 1);
  return checked_targets(layer, targets);
}

Var multi_binary_label_cross_entropy(Layer& layer) {
  const Var p = layer.sized(layer.position("input"));
  const Var targets = ops::with_layout(binary_targets(layer, p.width()), p);
  Logits logits = logits_of(p);
  // The softmax of one column is 1, whatever its logit.
  if (logits.function == Logits::Function::kSoftmax && p.width() == 1) logits = {};
  const auto from_logits = [&] {
    return ops::row_sums(binary_cross_entropy(log_probabilities(logits), targets));
  };
  const auto from_probabilities = [&] {
    const Var yes = logits.value ? p : ops::clamp(checked_probabilities(layer, p, "Sigmoid"), 0, 1);
    // A term with no weight is 0, even where its logarithm is infinite.
    const auto log_where = [&](Var weights, Var x) {
      return ops::activate(ops::select(weights, x, ops::fill(x, 1, 1)), Activation::kLog);
    };
    const LogProbabilities log{log_where(targets, yes),
                               log_where(ops::affine(targets, -1, 1), ops::affine(yes, -1, 1))};
    return ops::row_sums(binary_cross_entropy(log, targets));
  };
  return layer.cost(cost_from(logits, from_logits, from_probabilities));
}

// Of ids that must be 0 or 1.
Var binary_numbers(Var ids) { return ops::columns(ops::one_hot(ids, 2), 1, 1); }

Var rank(Layer& layer) {
  const Var margin = layer.sized(layer.position("left")) - layer.sized(layer.position("right"));
  const int label = layer.position("label");
  const Var target = layer.any(label).kind() == Kind::kIds
                         ? binary_numbers(layer.ids(label))
                         : checked_targets(layer, layer.sized(label));
  return layer.cost(
      binary_cross_entropy(log_probabilities({margin, Logits::Function::kSigmoid}), target));
}

// Of a >= 0: a * a / 2 up to `delta`, and a straight line from there on.
Var huber(Var a, Real delta) {
  const Var curved = ops::clamp(a, 0, delta);
  return curved * (a - ops::affine(curved, 0.5));
}

Var huber_regression(Layer& layer) {
  const Var difference = residual(layer);
  const Real delta = layer.real("delta", 1);
  return layer.cost(ops::row_sums(huber(ops::activate(difference, Activation::kAbs), delta)));
}

Var huber_classification(Layer& layer) {
  const Var sign = ops::affine(binary_numbers(layer.ids("label")), 2, -1);
  const Var margin = layer.sized(layer.position("input")) * sign;
  const Var shortfall = ops::activate(ops::affine(margin, -1, 1), Activation::kRelu);
  return layer.cost(ops::affine(huber(shortfall, 2), 2));
}

Var in_batch_softmax(Layer& layer) {
  const Var bias = layer.has("log_q") ? ops::affine(layer.dense("log_q"), -1) : Var();
  return layer.cost(ops::in_batch_softmax_cost(layer.dense("queries"), layer.dense("items"), bias));
}

}  // namespace

Rules cost_rules() {
  return {
      {"square_error_cost", square_error},
      {"cross_entropy_cost", cross_entropy},
      {"classification_cost", cross_entropy},
      {"cross_entropy_with_selfnorm_cost", cross_entropy_with_selfnorm},
      {"multi_binary_label_cross_entropy_cost", multi_binary_label_cross_entropy},
      {"rank_cost", rank},
      {"huber_regression_cost", huber_regression},
      {"smooth_l1_cost", huber_regression},
      {"huber_classification_cost", huber_classification},
      {"in_batch_softmax_cost", in_batch_softmax},
      {"sum_cost", [](Layer& layer) { return layer.cost(ops::row_sums(layer.dense())); }},
  };
}

}  // namespace sampan

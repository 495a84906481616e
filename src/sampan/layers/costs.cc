// Costs that compare each row with its label.

#include <cmath>
#include <limits>

#include "sampan/backend/scalar.h"
#include "sampan/layers/rules.h"
#include "sampan/ops/columns.h"
#include "sampan/ops/ends.h"
#include "sampan/ops/map.h"
#include "sampan/ops/require.h"
#include "sampan/ops/shapes.h"
#include "sampan/ops/softmax.h"

namespace sampan {
namespace {

Var residual(const Layer& layer) {
  const auto [x, label] = ops::equally_wide(layer.dense("input"), layer.dense("label"));
  return x - ops::stop_gradient(label);
}

Var square_error(Layer& layer) {
  return layer.cost(ops::row_sums(ops::activate(residual(layer), Activation::kSquare)));
}

Var cross_entropy(Layer& layer) {
  return layer.cost(ops::cross_entropy(layer.dense("input"), layer.ids("label")));
}

Var cross_entropy_with_selfnorm(Layer& layer) {
  const Var x = layer.dense("input");
  const auto alpha = static_cast<Real>(layer.attrs().real("softmax_selfnorm_alpha"));
  const Var log_sum = ops::activate(ops::row_sums(x), Activation::kLog);
  return layer.cost(ops::cross_entropy(x, layer.ids("label")) +
                    (log_sum * ops::affine(log_sum, alpha, 1)));
}

Var multi_binary_label_cross_entropy(Layer& layer) {
  const Var p = layer.sized(layer.position("input"));
  const Var label = layer.any("label");
  const Var marks = label.kind() == Kind::kIds ? ops::one_hot(label, p.width())
                                               : ops::require_width(ops::dense(label), p.width());
  const Var set =
      ops::within(ops::with_layout(ops::stop_gradient(marks), p),
                  std::nextafter(Real{0.5}, Real{1}), std::numeric_limits<Real>::infinity());
  const Var likelihood = ops::select(set, p, ops::affine(p, -1, 1));
  return layer.cost(ops::affine(ops::row_sums(ops::activate(likelihood, Activation::kLog)), -1));
}

// Of ids that must be 0 or 1.
Var binary_numbers(Var ids) { return ops::columns(ops::one_hot(ids, 2), 1, 1); }

Var rank(Layer& layer) {
  const Var margin = layer.sized(layer.position("left")) - layer.sized(layer.position("right"));
  const int label = layer.position("label");
  const Var target =
      layer.any(label).kind() == Kind::kIds
          ? binary_numbers(layer.ids(label))
          : ops::require_within(ops::stop_gradient(layer.sized(label)), 0, 1,
                                text("the label from ", layer.input_spec(label).title()),
                                "a probability, from 0 to 1");
  // The value sees the margin clamped, but the gradient passes everywhere.
  const Var fixed = ops::stop_gradient(margin);
  const Var clamped =
      (margin - fixed) + ops::clamp(fixed, -scalar::kSoftReluLimit, scalar::kSoftReluLimit);
  return layer.cost(ops::activate(clamped, Activation::kSoftRelu) - (clamped * target));
}

// Of a >= 0: a * a / 2 up to `delta`, and a straight line from there on.
Var huber(Var a, Real delta) {
  const Var curved = ops::clamp(a, 0, delta);
  return curved * (a - ops::affine(curved, 0.5));
}

Var huber_regression(Layer& layer) {
  const Var difference = residual(layer);
  const auto delta = static_cast<Real>(layer.attrs().real("delta", 1));
  return layer.cost(ops::row_sums(huber(ops::activate(difference, Activation::kAbs), delta)));
}

Var huber_classification(Layer& layer) {
  const Var sign = ops::affine(binary_numbers(layer.ids("label")), 2, -1);
  const Var margin = layer.sized(layer.position("input")) * sign;
  const Var shortfall = ops::activate(ops::affine(margin, -1, 1), Activation::kRelu);
  return layer.cost(ops::affine(huber(shortfall, 2), 2));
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
      {"sum_cost", [](Layer& layer) { return layer.cost(ops::row_sums(layer.dense())); }},
  };
}

}  // namespace sampan

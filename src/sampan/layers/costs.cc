// Costs that compare each row with its label.

#include "sampan/layers/rules.h"
#include "sampan/ops/columns.h"
#include "sampan/ops/ends.h"
#include "sampan/ops/map.h"
#include "sampan/ops/softmax.h"

namespace sampan {
namespace {

Var square_error(Layer& layer) {
  const Var difference = layer.dense("input") - ops::stop_gradient(layer.dense("label"));
  return layer.cost(ops::row_sums(ops::activate(difference, Activation::kSquare)));
}

Var cross_entropy(Layer& layer) {
  return layer.cost(ops::cross_entropy(layer.dense("input"), layer.ids("label")));
}

}  // namespace

Rules cost_rules() {
  return {
      {"square_error_cost", square_error},
      {"cross_entropy_cost", cross_entropy},
      {"classification_cost", cross_entropy},
      {"sum_cost", [](Layer& layer) { return layer.cost(ops::row_sums(layer.dense())); }},
  };
}

}  // namespace sampan

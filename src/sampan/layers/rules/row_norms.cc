// Layers that normalise or rescale each row by itself.

#include <limits>

#include "sampan/layers/rules/rules.h"
#include "sampan/ops/core/axes.h"
#include "sampan/ops/core/elementwise.h"
#include "sampan/ops/core/graph_io.h"
#include "sampan/ops/core/layer_norm.h"
#include "sampan/ops/core/reductions.h"
#include "sampan/ops/core/require.h"

namespace sampan {
namespace {

Var sum_to_one_norm(Layer& layer) {
  const Var x = layer.dense();
  return x / ops::require_within(ops::row_sums(x), std::numeric_limits<Real>::min(),
                                 std::numeric_limits<Real>::infinity(),
                                 text("the sum of a row of ", layer.input_spec(0).title()),
                                 "above 0");
}

Var row_l2_norm(Layer& layer) {
  const Var x = layer.dense();
  return ops::divide_or_zero(x, ops::batched_norms(x, 1));
}

Var layer_norm(Layer& layer) {
  const Var x = layer.sized(0);
  return ops::layer_norm(x, layer.weight(0, 1, x.width()), layer.bias(x.width()),
                         layer.real("epsilon", 1e-5));
}

Var scale_shift(Layer& layer) {
  const Var scaled = layer.dense() * layer.weight(0, 1, 1);
  const Var bias = layer.bias(1);
  return bias ? scaled + bias : scaled;
}

Var prelu(Layer& layer) {
  const Var x = layer.dense();
  const Index run = layer.attrs().integer("partial_sum", 1);
  if (run < 1 || layer.size() % run != 0) {
    layer.fail("partial_sum is ", run, ", but must divide its size, ", layer.size());
  }
  const Index count = layer.size() / run;
  Var slopes = layer.weight(0, 1, count);
  if (count > 1) slopes = ops::broadcast_to(slopes.with_dims({count, 1}), {count, run});
  return ops::select(ops::activate(ops::stop_gradient(x), Activation::kRelu), x, x * slopes);
}

}  // namespace

Rules row_norm_rules() {
  return {
      {"sum_to_one_norm", sum_to_one_norm},
      {"row_l2_norm", row_l2_norm},
      {"layer_norm", layer_norm},
      {"scale_shift", scale_shift},
      {"prelu", prelu},
  };
}

}  // namespace sampan

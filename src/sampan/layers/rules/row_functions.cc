// Layers that work on each row by itself and have no weight matrix.

#include "sampan/layers/rules/rules.h"
#include "sampan/ops/core/argmax.h"
#include "sampan/ops/core/axes.h"
#include "sampan/ops/core/columns.h"
#include "sampan/ops/core/elementwise.h"
#include "sampan/ops/core/print.h"
#include "sampan/ops/core/random.h"
#include "sampan/ops/core/reductions.h"
#include "sampan/ops/core/require.h"
#include "sampan/ops/core/shapes.h"

namespace sampan {
namespace {

// These layers take their structure from the weight.
Var structured_like(Var y, Var weight) {
  return y.level() == weight.level() ? y : ops::with_layout(y, weight);
}

Var power(Layer& layer) {
  const Var weight = layer.row_weight();
  return structured_like(ops::power(layer.dense("input"), weight), weight);
}

Var interpolation(Layer& layer) {
  const Var weight = layer.row_weight();
  const int first = layer.position("input");
  const auto [a, b] = ops::equally_wide(layer.dense(first), layer.dense(first + 1));
  return (weight * a) + (ops::affine(weight, -1, 1) * b);
}

Var dot_prod(Layer& layer) {
  const auto [a, b] = ops::equally_wide(layer.dense(0), layer.dense(1));
  return ops::row_sums(a * b);
}

Var repeat(Layer& layer) {
  const Var x = layer.sized(0);
  const Index width = x.width();
  const Index repeats = layer.count("num_repeats");
  // A layer that is still being built has no size.
  if (layer.size() > 0 && layer.size() != checked_product(width, repeats)) {
    layer.fail("its size is ", layer.size(), ", but it repeats ", width, " numbers ", repeats,
               " times");
  }
  const Var y = layer.attrs().flag("as_row_vector", true)
                    ? ops::broadcast_to(x.with_dims({1, width}), {repeats, width})
                    : ops::broadcast_to(x.with_dims({width, 1}), {width, repeats});
  return y.with_dims({y.width()});
}

Var max_id(Layer& layer) {
  const ops::Maximum maximum = ops::row_maximum(layer.dense());
  layer.extras().prob = maximum.value;
  return maximum.ids;
}

Var multiplex(Layer& layer) {
  const Var chosen = ops::one_hot(layer.ids(0), layer.input_count() - 1);
  Var y = layer.dense(1);
  for (int i = 2; i < layer.input_count(); ++i) {
    const auto [next, earlier] = ops::equally_wide(layer.dense(i), y);
    y = ops::select(ops::columns(chosen, i - 1, 1), next, earlier);
  }
  return y;
}

Var printer(Layer& layer) {
  std::vector<Var> inputs{layer.any(0)};
  for (int i = 1; i < layer.input_count(); ++i) inputs.push_back(layer.any(i));
  ops::print(inputs, layer.attrs().string("format"));
  return {};
}

}  // namespace

Rules row_function_rules() {
  return {
      {"slope_intercept",
       [](Layer& layer) {
         return ops::affine(layer.dense(), layer.real("slope"), layer.real("intercept"));
       }},
      {"scaling", [](Layer& layer) { return layer.row_weight() * layer.dense("input"); }},
      {"power", power},
      {"interpolation", interpolation},
      {"repeat", repeat},
      {"dot_prod", dot_prod},
      {"clip",
       [](Layer& layer) {
         return ops::clamp(layer.dense(), layer.real("min"), layer.real("max"));
       }},
      {"trans", [](Layer& layer) { return ops::transpose(layer.dense()); }},
      {"resize", [](Layer& layer) { return ops::recut(layer.dense(), layer.size()); }},
      {"multiplex", multiplex},
      {"printer", printer},
      {"max_id", max_id},
      {"sampling_id",
       [](Layer& layer) { return ops::sample_ids(layer.dense(), layer.spec().name); }},
      {"eos",
       [](Layer& layer) { return ops::equals_id(layer.ids(), layer.attrs().integer("eos_id")); }},
  };
}

}  // namespace sampan

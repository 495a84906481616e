// Layers that multiply the columns of a row with each other, or with those of another.

#include "sampan/layers/rules/rules.h"
#include "sampan/ops/core/batched_matmul.h"
#include "sampan/ops/core/circular_correlation.h"
#include "sampan/ops/core/elementwise.h"
#include "sampan/ops/core/matmul.h"
#include "sampan/ops/core/reductions.h"
#include "sampan/ops/core/require.h"
#include "sampan/ops/sparse/squared_matmul.h"

namespace sampan {
namespace {

// The dot product of v with each of the `count` equal parts of a row.
Var dot_products(Var v, Var parts, Index count) {
  const Var matrix = ops::require_width(parts, checked_product(count, v.width()));
  return ops::batched_matmul(matrix.with_dims({count, v.width()}), v.with_dims({v.width(), 1}))
      .with_dims({count});
}

Var linear_comb(Layer& layer) {
  if (layer.size() < 1) layer.fail("its size is 0, but must be at least 1");
  const Var weights = layer.sized(0);
  const Index count = weights.width();
  const Var vectors = ops::require_width(layer.sized(1), checked_product(count, layer.size()));
  return ops::batched_matmul(weights.with_dims({1, count}),
                             vectors.with_dims({count, layer.size()}))
      .with_dims({layer.size()});
}

Var out_prod(Layer& layer) {
  const Var a = layer.sized(0);
  const Var b = layer.sized(1);
  const Var y = ops::batched_matmul(a.with_dims({a.width(), 1}), b.with_dims({1, b.width()}));
  return y.with_dims({y.width()});
}

Var tensor(Layer& layer) {
  const Var a = layer.sized(0);
  const Var b = layer.sized(1);
  const Index rows = checked_product(layer.size(), a.width());
  const Var pieces = ops::transposed_matmul(b, layer.weight(0, rows, b.width()), rows);
  return dot_products(a, pieces, layer.size());
}

Var cos_sim(Layer& layer) {
  if (layer.size() < 1) layer.fail("its size is 0, but must be at least 1");
  const Var a = layer.sized(0);
  const Var b = layer.sized(1);
  const Var direction = ops::divide_or_zero(a, ops::batched_norms(a, 1));
  const Var cosines = ops::divide_or_zero(dot_products(direction, b, layer.size()),
                                          ops::batched_norms(b, layer.size()));
  return ops::affine(cosines, layer.real("scale", 1));
}

Var l2_distance(Layer& layer) {
  const auto [a, b] = ops::equally_wide(layer.dense(0), layer.dense(1));
  return ops::batched_norms(a - b, 1);
}

Var factorization_machine(Layer& layer) {
  const Var x = layer.rows();
  const Var factors =
      layer.weight(0, layer.input_spec(0).size, layer.attrs().integer("factor_size"));
  const Var all_pairs = ops::activate(ops::matmul(x, factors), Activation::kSquare);
  return ops::affine(ops::row_sums(all_pairs - ops::squared_matmul(x, factors)), 0.5);
}

}  // namespace

Rules row_product_rules() {
  return {
      {"tensor", tensor},
      {"cos_sim", cos_sim},
      {"factorization_machine", factorization_machine},
      {"linear_comb", linear_comb},
      {"out_prod", out_prod},
      {"conv_shift",
       [](Layer& layer) { return ops::circular_correlation(layer.sized(0), layer.sized(1)); }},
      {"l2_distance", l2_distance},
  };
}

}  // namespace sampan

// Layers that multiply the columns of a row with each other, or with those of another.

#include "sampan/layers/rules/rules.h"
#include "sampan/ops/core/batched_matvec.h"
#include "sampan/ops/core/columns.h"
#include "sampan/ops/core/elementwise.h"
#include "sampan/ops/core/matmul.h"
#include "sampan/ops/core/require.h"
#include "sampan/ops/sparse/squared_matmul.h"

namespace sampan {
namespace {

Var tensor(Layer& layer) {
  const Var a = layer.sized(0);
  const Var b = layer.sized(1);
  const Index rows = checked_product(layer.size(), a.width());
  const Var pieces = ops::transposed_matmul(b, layer.weight(0, rows, b.width()), rows);
  return ops::batched_matvec(a, pieces, layer.size());
}

Var cos_sim(Layer& layer) {
  if (layer.size() < 1) layer.fail("its size is 0, but must be at least 1");
  const Var a = layer.sized(0);
  const Var b = layer.sized(1);
  const Var direction = ops::divide_or_zero(a, ops::batched_norms(a, 1));
  const Var cosines = ops::divide_or_zero(ops::batched_matvec(direction, b, layer.size()),
                                          ops::batched_norms(b, layer.size()));
  return ops::affine(cosines, static_cast<Real>(layer.attrs().real("scale", 1)));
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
      {"linear_comb",
       [](Layer& layer) {
         return ops::batched_vecmat(layer.sized(0), layer.sized(1), layer.size());
       }},
      {"out_prod", [](Layer& layer) { return ops::outer(layer.sized(0), layer.sized(1)); }},
      {"conv_shift",
       [](Layer& layer) { return ops::circular_correlation(layer.sized(0), layer.sized(1)); }},
      {"l2_distance", l2_distance},
  };
}

}  // namespace sampan

// fc, embedding, and the layers that add or join terms.

#include "sampan/layers/rules/rules.h"
#include "sampan/ops/core/columns.h"
#include "sampan/ops/core/elementwise.h"
#include "sampan/ops/core/matmul.h"
#include "sampan/ops/core/require.h"
#include "sampan/ops/core/shapes.h"
#include "sampan/ops/sequence/sequence.h"
#include "sampan/ops/sparse/table.h"

namespace sampan {
namespace {

Var weighted_input(const Layer& layer, int input, Var bias) {
  return ops::matmul(layer.rows(input),
                     layer.weight(input, layer.input_spec(input).size, layer.size()), bias);
}

Var fc(Layer& layer) {
  Var sum = weighted_input(layer, 0, layer.bias(layer.size()));
  for (int i = 1; i < layer.input_count(); ++i) sum = sum + weighted_input(layer, i, {});
  return sum;
}

Var embedding(Layer& layer) {
  return ops::lookup(layer.ids(), layer.weight(0, layer.input_spec(0).size, layer.size()));
}

// The layer's terms if it has any, or else its inputs.
std::vector<Var> operands(const Layer& layer) {
  std::vector<Var> result;
  for (const LayerSpec& spec : layer.spec().terms) {
    Layer term(layer.lowering(), spec);
    result.push_back(apply_rule(term));
  }
  if (!result.empty()) return result;
  result.push_back(layer.dense(0));
  for (int i = 1; i < layer.input_count(); ++i) result.push_back(layer.dense(i));
  return result;
}

Var add_up(Layer& layer) {
  const std::vector<Var> terms = operands(layer);
  Var sum = terms[0];
  for (std::size_t i = 1; i < terms.size(); ++i) {
    const auto [so_far, term] = ops::equally_wide(sum, terms[i]);
    sum = so_far + term;
  }
  return with_channel_bias(layer, sum);
}

Var concat(Layer& layer) { return with_channel_bias(layer, ops::concat(operands(layer))); }

Var identity_projection(Layer& layer) {
  if (!layer.attrs().has("offset")) return layer.dense();
  return ops::columns(layer.dense(), layer.attrs().integer("offset"), layer.size());
}

Var trans_full_matrix_projection(Layer& layer) {
  return ops::transposed_matmul(
      layer.rows(), layer.weight(0, layer.size(), layer.input_spec(0).size), layer.size());
}

Var dotmul_projection(Layer& layer) {
  const auto [x, weights] = ops::equally_wide(layer.dense(), layer.weight(0, 1, layer.size()));
  return x * weights;
}

Var dotmul_operator(Layer& layer) {
  const auto [a, b] = ops::equally_wide(layer.dense(0), layer.dense(1));
  return ops::affine(a * b, layer.real("scale", 1));
}

Var context_projection(Layer& layer) {
  layer.sequence();
  const Index length = layer.count("context_len");
  const Index start = layer.attrs().integer("context_start", -(length / 2));
  const Index rows = std::max<Index>(0, -start) + std::max<Index>(0, start + length - 1);
  const Var padding = layer.has_weight(0) ? layer.weight(0, rows, layer.input_spec(0).size) : Var();
  return ops::context_window(layer.dense(), start, length, padding);
}

}  // namespace

Rules dense_rules() {
  return {
      {"fc", fc},
      {"embedding", embedding},
      {"mixed", add_up},
      {"addto", add_up},
      {"dropout", add_up},
      {"concat", concat},
      {"full_matrix_projection", fc},
      {"trans_full_matrix_projection", trans_full_matrix_projection},
      {"table_projection", embedding},
      {"identity_projection", identity_projection},
      {"dotmul_projection", dotmul_projection},
      {"scaling_projection", [](Layer& layer) { return layer.dense() * layer.weight(0, 1, 1); }},
      {"dotmul_operator", dotmul_operator},
      {"context_projection", context_projection},
  };
}

}  // namespace sampan

// Layers with very many columns, of which each row needs a few.

#include <algorithm>

#include "sampan/layers/rules/rules.h"
#include "sampan/ops/core/elementwise.h"
#include "sampan/ops/core/matmul.h"
#include "sampan/ops/sparse/sampled_losses.h"

namespace sampan {
namespace {

ops::WideLayer wide_layer(Layer& layer, Index columns) {
  ops::WideLayer result{.bias = layer.bias(columns)};
  for (const int input : layer.positions("input")) {
    result.inputs.push_back(layer.dense(input));
    result.weights.push_back(layer.weight(input, columns, layer.input_spec(input).size));
  }
  return result;
}

Var all_columns(const ops::WideLayer& wide, Index columns) {
  Var sum = ops::transposed_matmul(wide.inputs[0], wide.weights[0], columns, wide.bias);
  for (std::size_t i = 1; i < wide.inputs.size(); ++i) {
    sum = sum + ops::transposed_matmul(wide.inputs[i], wide.weights[i], columns);
  }
  return sum;
}

Var selective_fc(Layer& layer) {
  const ops::WideLayer wide = wide_layer(layer, layer.size());
  if (!layer.has("select") || !layer.attrs().flag("has_selected_colums", true)) {
    return all_columns(wide, layer.size());
  }
  const Var chosen = layer.any("select");
  if (chosen.kind() != Kind::kSparse || chosen.width() != layer.size()) {
    layer.fail("select must be a data layer of the type sparse_binary_vector(", layer.size(),
               "), but is ", layer.input_spec(layer.position("select")).title());
  }
  const Var scores = ops::selected_scores(wide, chosen);
  if (layer.training() || !layer.attrs().flag("pass_generation")) return scores;
  return ops::scatter_selected(layer.activate(scores), chosen);
}

Var hsigmoid(Layer& layer) {
  const Index classes = layer.attrs().integer("num_classes");
  return layer.cost(
      ops::hierarchical_sigmoid(wide_layer(layer, classes - 1), layer.ids("label"), classes));
}

ops::Noise noise_of(const Layer& layer) {
  ops::Noise noise{layer.attrs().integer("num_classes"), layer.count("num_neg_samples"),
                   layer.attrs().reals("neg_distribution")};
  const std::vector<double>& shares = noise.probabilities;
  if (!shares.empty() &&
      (std::ssize(shares) != noise.classes ||
       !std::all_of(shares.begin(), shares.end(), [](double p) { return p >= 0; }))) {
    layer.fail("neg_distribution must hold a probability for each of the ", noise.classes,
               " classes");
  }
  return noise;
}

Var nce(Layer& layer) {
  const int label = layer.position("label");
  const Var labels = layer.input_parts(label).ids ? layer.ids(label) : layer.any(label);
  if (labels.kind() == Kind::kDense) {
    layer.fail("its label must be ids or sparse binary vectors, but ",
               layer.input_spec(label).title(), " gives dense vectors");
  }
  ops::Noise noise = noise_of(layer);
  const ops::WideLayer wide = wide_layer(layer, noise.classes);
  return layer.cost(ops::noise_contrastive(wide, labels, std::move(noise),
                                           layer.activation("act", "sigmoid"), layer.spec().name));
}

}  // namespace

Rules wide_rules() {
  return {{"selective_fc", selective_fc}, {"hsigmoid", hsigmoid}, {"nce", nce}};
}

}  // namespace sampan

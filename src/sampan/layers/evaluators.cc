#include "sampan/layers/evaluators.h"

#include <tuple>

#include "sampan/ops/core/argmax.h"
#include "sampan/ops/core/columns.h"
#include "sampan/ops/core/elementwise.h"
#include "sampan/ops/core/reductions.h"
#include "sampan/ops/core/require.h"
#include "sampan/ops/core/shapes.h"

namespace sampan {
namespace {

Var row_errors(const Layer& evaluator, Var scores, const LayerOutput& label) {
  const Index top_k = evaluator.attrs().integer("top_k", 1);
  const Real threshold = evaluator.real("threshold", 0.5);
  const Index size = evaluator.input_spec(evaluator.position("input")).size;
  if (label.ids && size == 1 && top_k == 1 && scores.width() == 1) {
    // It stands for two classes. They are exchanged here, so that class 1 wins a tie.
    const Var missed =
        ops::misses(ops::concat({scores, ops::fill(scores, 1, threshold)}), label.ids, 1);
    return ops::affine(missed, -1, 1);
  }
  if (label.ids && threshold != Real{0.5}) {
    evaluator.fail("threshold is for labels that are vectors, or for one column of scores; with ",
                   size, " classes and an id as label the highest score decides");
  }
  if (label.ids) return ops::misses(scores, label.ids, top_k);
  if (top_k != 1)
    evaluator.fail(
        "top_k is for labels that are ids; a vector's columns are each decided by threshold");
  scores = ops::require_no_nan(scores);
  const auto above = [](Var x, Real bound) { return ops::less(ops::fill(x, 1, bound), x); };
  const bool same_size = size == evaluator.input_spec(evaluator.position("label")).size;
  const auto differences = [same_size](Var a, Var b) {
    if (same_size) std::tie(a, b) = ops::equally_wide(a, b);
    return ops::row_sums(ops::activate(a - b, Activation::kAbs));
  };
  if (label.value.kind() == Kind::kDense) {
    return differences(above(scores, threshold), above(label.value, threshold));
  }
  const Var predicted = ops::affine(ops::less(scores, ops::fill(scores, 1, threshold)), -1, 1);
  const auto width = static_cast<Real>(size);
  return ops::affine(differences(predicted, above(ops::dense(label.value), 0)), 1 / width);
}

}  // namespace

// Errors are counted in the graph, so that a wide softmax need not outlive its gradient.
std::vector<LayerOutput> evaluator_inputs(const Layer& evaluator, std::vector<LayerOutput> inputs) {
  const std::string& type = evaluator.spec().type;
  if (type != "classification_error" && type != "classification_error_printer") return inputs;
  const int input = evaluator.position("input");
  const int label = evaluator.position("label");
  // Both refuse an input of the wrong kind.
  evaluator.rows(input);
  evaluator.any(label);
  inputs[input] = {{row_errors(evaluator, ops::dense(inputs[input].value), inputs[label])}};
  return inputs;
}

}  // namespace sampan

#include "sampan/layers/rules/logits.h"

#include <limits>
#include <ranges>

#include "sampan/backend/scalar.h"
#include "sampan/ops/core/argmax.h"
#include "sampan/ops/core/elementwise.h"
#include "sampan/ops/core/graph_io.h"
#include "sampan/ops/core/reductions.h"
#include "sampan/ops/core/require.h"
#include "sampan/ops/core/shapes.h"
#include "sampan/ops/core/softmax.h"

namespace sampan {
namespace {

bool is_sigmoid(const Op& op) {
  const auto* function = op.as<ops::ElementwiseOp>();
  if (function == nullptr || !function->is(Opcode::kActivate)) return false;
  const Activation activation = function->program().code[0].activation;
  return activation == Activation::kSigmoid || activation == Activation::kClampedSigmoid;
}

// What the node would give if its first input were x.
Var with_first_input(const Node& node, Var x) {
  Graph& graph = *x.graph;
  std::vector<Var> inputs{x};
  for (const int input : node.inputs | std::views::drop(1)) inputs.push_back(graph.var(input));
  Type type = graph.type(node.outputs[0]);
  if (type.layout == node.outputs[0]) type.layout = kNone;
  return graph.add_shared(node.op, inputs, {type})[0];
}

LogProbabilities log_softmax_and_rest(Var x) {
  // Only the largest probability can round to 1, and the sum of the others is its complement.
  const ops::Maximum top = ops::row_maximum(x);
  const Var is_top = ops::with_layout(ops::one_hot(top.ids, x.width()), x);
  const Var zeros = ops::zeros_like(x);
  const Var others = ops::select(is_top, ops::fill(x, 1, std::numeric_limits<Real>::lowest()), x);
  const Var second = ops::row_maximum(others).value;
  const Var rest = ops::row_sums(ops::activate(others - second, Activation::kExp));
  const Var top_logit = ops::row_sums(ops::select(is_top, x, zeros));
  const Var odds_against = (second - top_logit) + ops::activate(rest, Activation::kLog);
  const Var of_yes = (x - top_logit) - softplus(odds_against);
  const Var lesser = ops::select(is_top, zeros, ops::activate(of_yes, Activation::kExp));
  return {of_yes, ops::select(is_top, ops::affine(softplus(ops::affine(odds_against, -1)), -1),
                              ops::activate(ops::affine(lesser, -1, 1), Activation::kLog))};
}

}  // namespace

Logits logits_of(Var probabilities) {
  Graph& graph = *probabilities.graph;
  Logits logits;
  std::vector<Node> copies;
  for (int value = probabilities.id; !logits.value;) {
    const Node node = graph.node(graph.producer(value));
    const Traits& traits = node.op->traits();
    if (is_sigmoid(*node.op)) {
      logits.function = Logits::Function::kSigmoid;
      logits.value = graph.var(node.inputs[0]);
    } else if (node.op->as<ops::Softmax>() != nullptr) {
      logits.value = graph.var(node.inputs[0]);
    } else if (traits.marker) {
      logits.takes_gradient = false;
    } else if (traits.copies_rows) {
      // A selection gives zeros for an empty sequence. As probabilities they must not pass.
      logits.takes_gradient &= traits.boundary || traits.row_wise;
      copies.push_back(node);
    } else {
      return {};
    }
    value = node.inputs[0];
  }
  for (const Node& copy : copies | std::views::reverse) {
    logits.value = with_first_input(copy, logits.value);
  }
  return logits;
}

Var cost_from(const Logits& logits, FunctionRef<Var()> from_logits,
              FunctionRef<Var()> from_probabilities) {
  if (!logits.value) return from_probabilities();
  if (logits.takes_gradient) return from_logits();
  const Var capped = from_probabilities();
  return (capped - ops::stop_gradient(capped)) + ops::stop_gradient(from_logits());
}

Var checked_probabilities(const Layer& layer, Var p, const char* activation) {
  // A sum of probabilities may round to a little more than 1.
  constexpr auto kNearlyOne = static_cast<Real>(1.0001);
  return ops::require_within(
      p, 0, kNearlyOne, text("the output of ", layer.input_spec(layer.position("input")).title()),
      text("a probability, from 0 to 1; give that layer the activation ", activation));
}

Var softplus(Var x) {
  // SoftRelu stops rising at its limit, but its gradient does not.
  const Var beyond = ops::activate(ops::affine(ops::stop_gradient(x), 1, -scalar::kSoftReluLimit),
                                   Activation::kRelu);
  return ops::activate(x, Activation::kSoftRelu) + beyond;
}

LogProbabilities log_probabilities(const Logits& logits) {
  const Var x = logits.value;
  if (logits.function == Logits::Function::kSoftmax) return log_softmax_and_rest(x);
  return {ops::affine(softplus(ops::affine(x, -1)), -1), ops::affine(softplus(x), -1)};
}

}  // namespace sampan

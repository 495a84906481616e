#pragma once

#include "sampan/base/function_ref.h"
#include "sampan/layers/layer.h"

// Softmax and Sigmoid saturate, so a cost takes its logarithms from the numbers before them.

namespace sampan {

struct Logits {
  enum class Function : char { kSoftmax, kSigmoid };

  Var value;  // with the rows of the probabilities; nothing if neither function made those
  Function function = Function::kSoftmax;
  // False if the gradient must go through the probabilities, as under error clipping.
  bool takes_gradient = true;
};

Logits logits_of(Var probabilities);

// The cost `from_logits` where there are logits, and otherwise `from_probabilities`.
Var cost_from(const Logits& logits, FunctionRef<Var()> from_logits,
              FunctionRef<Var()> from_probabilities);

// The layer's input p, once it is known to lie in [0, 1]. The error names `activation` as the cure.
Var checked_probabilities(const Layer& layer, Var p, const char* activation);

// ln(1 + exp(x)), with no upper limit.
Var softplus(Var x);

// ln p and ln(1 - p) of each element.
struct LogProbabilities {
  Var of_yes;
  Var of_no;
};
// The width of the logits must be known.
LogProbabilities log_probabilities(const Logits& logits);

}  // namespace sampan

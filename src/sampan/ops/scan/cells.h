#pragma once

#include "sampan/backend/elementwise.h"
#include "sampan/graph/graph.h"

// One step of the built-in cells; backend/cells.h has the formulas.

namespace sampan::ops {

struct CellActivations {
  Activation candidate = Activation::kTanh;
  Activation gate = Activation::kClampedSigmoid;
  Activation state = Activation::kTanh;
};

struct LstmState {
  Var h;
  Var c;
};

// `bias` is optional, and holds the peepholes (3H), or the gate biases and then those (7H).
LstmState lstm_cell(Var z, Var c_before, Var bias, Index size, CellActivations activations);
// `weights` holds [H][2H] for the gates and then [H][H] for the candidate.
Var gru_cell(Var x, Var h_before, Var weights, Var bias, Index size, CellActivations activations);

}  // namespace sampan::ops

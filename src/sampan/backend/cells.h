#pragma once

#include "sampan/backend/elementwise.h"

namespace sampan {

// In the cells, every activation is kLinear, kClampedSigmoid, kTanh or kRelu. H is `size`.

// With [z_a, z_i, z_f, z_o] = z + gate_bias and peepholes [p_i, p_f, p_o]:
//   a = candidate(z_a)   i = gate(z_i + p_i * c_before)   f = gate(z_f + p_f * c_before)
//   c = a * i + f * c_before   o = gate(z_o + p_o * c)   h = o * state(c)
struct LstmCell {
  Index size = 0;
  Activation candidate = Activation::kTanh;
  Activation gate = Activation::kClampedSigmoid;
  Activation state = Activation::kTanh;
  const Real* gate_bias = nullptr;  // optional, [4H]
  const Real* peepholes = nullptr;  // optional, [3H]
};

// The parts of a GRU step between its two matmuls. `gates` is [rows][3H] throughout, and holds
// [u, r, c] when the step is done:
//   [u, r] = gate(gates[:2H] + bias[:2H])    reset = r * h_before
//   c = candidate(gates[2H:] + bias[2H:])    h = (1 - u) * h_before + u * c
struct GruCell {
  Index size = 0;
  Activation candidate = Activation::kTanh;
  Activation gate = Activation::kClampedSigmoid;
  const Real* bias = nullptr;  // optional, [3H]
};

struct CellKernels {
  // `gates` receives [a, i, f, o], and may be `z` itself.
  void (*lstm)(const LstmCell& cell, Index rows, const Real* z, const Real* c_before, Real* gates,
               Real* c, Real* h);
  // `dh` or `dc` may be null, for zeros. `dz` may be `gates` itself.
  void (*lstm_gradient)(const LstmCell& cell, Index rows, const Real* gates, const Real* c_before,
                        const Real* c, const Real* dh, const Real* dc, Real* dz, Real* dc_before);
  // Sets d_gate_bias [4H] (optional) and d_peepholes [3H] to their sums over the rows.
  void (*lstm_bias_gradient)(Index size, Index rows, const Real* dz, const Real* c_before,
                             const Real* c, Real* d_gate_bias, Real* d_peepholes);

  // Activates u and r in place, and writes `reset`.
  void (*gru_gates)(const GruCell& cell, Index rows, Real* gates, const Real* h_before,
                    Real* reset);
  // Activates c in place, and writes h.
  void (*gru_output)(const GruCell& cell, Index rows, Real* gates, const Real* h_before, Real* h);
  // Writes the u and c parts of dz (the gradients before activation; `dz` may be `gates` itself),
  // and sets dh_before = dh * (1 - u).
  void (*gru_output_gradient)(const GruCell& cell, Index rows, const Real* gates,
                              const Real* h_before, const Real* dh, Real* dz, Real* dh_before);
  // Writes the r part of dz, and adds d_reset * r to dh_before.
  void (*gru_gates_gradient)(const GruCell& cell, Index rows, const Real* gates,
                             const Real* h_before, const Real* d_reset, Real* dz, Real* dh_before);
};

}  // namespace sampan

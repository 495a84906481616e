#include <algorithm>

#include "sampan/backend/cells.h"
#include "sampan/backend/cpu/tables.h"
#include "sampan/backend/scalar.h"

namespace sampan::cpu {
namespace {

using scalar::activate;
using scalar::derivative;

Real item_or_zero(const Real* items, Index at) { return items == nullptr ? 0 : items[at]; }

void lstm(const LstmCell& cell, Index rows, const Real* z, const Real* c_before, Real* gates,
          Real* c, Real* h) {
  const Index n = cell.size;
  for (Index r = 0; r < rows; ++r) {
    for (Index j = 0; j < n; ++j) {
      const Index at = (r * n) + j;
      const auto part = [&](Index k) { return (((4 * r) + k) * n) + j; };
      const auto input = [&](Index k) {
        return z[part(k)] + item_or_zero(cell.gate_bias, (k * n) + j);
      };
      const auto gate = [&](Index k, Real state) {
        const Real seen = cell.peepholes == nullptr ? 0 : cell.peepholes[((k - 1) * n) + j] * state;
        return activate(cell.gate, input(k) + seen);
      };
      const Real a = gates[part(0)] = activate(cell.candidate, input(0));
      const Real i = gates[part(1)] = gate(1, c_before[at]);
      const Real f = gates[part(2)] = gate(2, c_before[at]);
      c[at] = (a * i) + (f * c_before[at]);
      const Real o = gates[part(3)] = gate(3, c[at]);
      h[at] = o * activate(cell.state, c[at]);
    }
  }
}

void lstm_gradient(const LstmCell& cell, Index rows, const Real* gates, const Real* c_before,
                   const Real* c, const Real* dh, const Real* dc, Real* dz, Real* dc_before) {
  const Index n = cell.size;
  for (Index r = 0; r < rows; ++r) {
    for (Index j = 0; j < n; ++j) {
      const Index at = (r * n) + j;
      const auto part = [&](Index k) { return (((4 * r) + k) * n) + j; };
      const auto peephole = [&](Index k) { return item_or_zero(cell.peepholes, (k * n) + j); };
      const Real a = gates[part(0)];
      const Real i = gates[part(1)];
      const Real f = gates[part(2)];
      const Real o = gates[part(3)];
      const Real state = activate(cell.state, c[at]);
      const Real d_h = item_or_zero(dh, at);
      const Real d_o = dz[part(3)] = d_h * state * derivative(cell.gate, o);
      const Real d_c =
          item_or_zero(dc, at) + (d_h * o * derivative(cell.state, state)) + (d_o * peephole(2));
      dz[part(0)] = d_c * i * derivative(cell.candidate, a);
      const Real d_i = dz[part(1)] = d_c * a * derivative(cell.gate, i);
      const Real d_f = dz[part(2)] = d_c * c_before[at] * derivative(cell.gate, f);
      dc_before[at] = (d_c * f) + (d_i * peephole(0)) + (d_f * peephole(1));
    }
  }
}

void lstm_bias_gradient(Index n, Index rows, const Real* dz, const Real* c_before, const Real* c,
                        Real* d_gate_bias, Real* d_peepholes) {
  if (d_gate_bias != nullptr) std::fill_n(d_gate_bias, 4 * n, 0);
  std::fill_n(d_peepholes, 3 * n, 0);
  for (Index r = 0; r < rows; ++r) {
    const Real* row = dz + (r * 4 * n);
    for (Index j = 0; j < n; ++j) {
      d_peepholes[j] += row[n + j] * c_before[(r * n) + j];
      d_peepholes[n + j] += row[(2 * n) + j] * c_before[(r * n) + j];
      d_peepholes[(2 * n) + j] += row[(3 * n) + j] * c[(r * n) + j];
    }
    if (d_gate_bias == nullptr) continue;
    for (Index j = 0; j < 4 * n; ++j) d_gate_bias[j] += row[j];
  }
}

void gru_gates(const GruCell& cell, Index rows, Real* gates, const Real* h_before, Real* reset) {
  const Index n = cell.size;
  for (Index r = 0; r < rows; ++r) {
    Real* row = gates + (r * 3 * n);
    for (Index j = 0; j < 2 * n; ++j)
      row[j] = activate(cell.gate, row[j] + item_or_zero(cell.bias, j));
    for (Index j = 0; j < n; ++j) reset[(r * n) + j] = row[n + j] * h_before[(r * n) + j];
  }
}

void gru_output(const GruCell& cell, Index rows, Real* gates, const Real* h_before, Real* h) {
  const Index n = cell.size;
  for (Index r = 0; r < rows; ++r) {
    Real* row = gates + (r * 3 * n);
    for (Index j = 0; j < n; ++j) {
      Real& c = row[(2 * n) + j];
      c = activate(cell.candidate, c + item_or_zero(cell.bias, (2 * n) + j));
      h[(r * n) + j] = ((1 - row[j]) * h_before[(r * n) + j]) + (row[j] * c);
    }
  }
}

void gru_output_gradient(const GruCell& cell, Index rows, const Real* gates, const Real* h_before,
                         const Real* dh, Real* dz, Real* dh_before) {
  const Index n = cell.size;
  for (Index r = 0; r < rows; ++r) {
    for (Index j = 0; j < n; ++j) {
      const Index at = (r * n) + j;
      const Index update = (r * 3 * n) + j;
      const Real u = gates[update];
      const Real c = gates[update + (2 * n)];
      dz[update] = dh[at] * (c - h_before[at]) * derivative(cell.gate, u);
      dz[update + (2 * n)] = dh[at] * u * derivative(cell.candidate, c);
      dh_before[at] = dh[at] * (1 - u);
    }
  }
}

void gru_gates_gradient(const GruCell& cell, Index rows, const Real* gates, const Real* h_before,
                        const Real* d_reset, Real* dz, Real* dh_before) {
  const Index n = cell.size;
  for (Index r = 0; r < rows; ++r) {
    for (Index j = 0; j < n; ++j) {
      const Index at = (r * n) + j;
      const Index reset = (((r * 3) + 1) * n) + j;
      const Real gate = gates[reset];
      dz[reset] = d_reset[at] * h_before[at] * derivative(cell.gate, gate);
      dh_before[at] += d_reset[at] * gate;
    }
  }
}

}  // namespace

template <>
const CellKernels* plain_kernels() {
  static constexpr CellKernels kKernels{
      lstm,       lstm_gradient,       lstm_bias_gradient, gru_gates,
      gru_output, gru_output_gradient, gru_gates_gradient};
  return &kKernels;
}

}  // namespace sampan::cpu

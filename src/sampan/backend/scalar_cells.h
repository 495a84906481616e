#pragma once

// Unit j of row r for each of CellKernels. The arrays, those of `cell` too, are pointers or a
// device's views.

#include "sampan/backend/scalar.h"

namespace sampan::scalar {

SAMPAN_SHARED Real item_or_zero(auto items, Index at) { return items == nullptr ? 0 : items[at]; }

SAMPAN_SHARED void lstm(const auto& cell, Index r, Index j, auto z, auto c_before, auto gates,
                        auto c, auto h) {
  const Index n = cell.size;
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

SAMPAN_SHARED void lstm_gradient(const auto& cell, Index r, Index j, auto gates, auto c_before,
                                 auto c, auto dh, auto dc, auto dz, auto dc_before) {
  const Index n = cell.size;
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

SAMPAN_SHARED void gru_gates(const auto& cell, Index r, Index j, auto gates, auto h_before,
                             auto reset) {
  const Index n = cell.size;
  const Index update = (r * 3 * n) + j;
  gates[update] = activate(cell.gate, gates[update] + item_or_zero(cell.bias, j));
  const Real gate = gates[update + n] =
      activate(cell.gate, gates[update + n] + item_or_zero(cell.bias, n + j));
  reset[(r * n) + j] = gate * h_before[(r * n) + j];
}

SAMPAN_SHARED void gru_output(const auto& cell, Index r, Index j, auto gates, auto h_before,
                              auto h) {
  const Index n = cell.size;
  const Index update = (r * 3 * n) + j;
  const Real u = gates[update];
  Real& c = gates[update + (2 * n)];
  c = activate(cell.candidate, c + item_or_zero(cell.bias, (2 * n) + j));
  h[(r * n) + j] = ((1 - u) * h_before[(r * n) + j]) + (u * c);
}

SAMPAN_SHARED void gru_output_gradient(const auto& cell, Index r, Index j, auto gates,
                                       auto h_before, auto dh, auto dz, auto dh_before) {
  const Index n = cell.size;
  const Index at = (r * n) + j;
  const Index update = (r * 3 * n) + j;
  const Real u = gates[update];
  const Real c = gates[update + (2 * n)];
  dz[update] = dh[at] * (c - h_before[at]) * derivative(cell.gate, u);
  dz[update + (2 * n)] = dh[at] * u * derivative(cell.candidate, c);
  dh_before[at] = dh[at] * (1 - u);
}

SAMPAN_SHARED void gru_gates_gradient(const auto& cell, Index r, Index j, auto gates, auto h_before,
                                      auto d_reset, auto dz, auto dh_before) {
  const Index n = cell.size;
  const Index at = (r * n) + j;
  const Index reset = (((r * 3) + 1) * n) + j;
  const Real gate = gates[reset];
  dz[reset] = d_reset[at] * h_before[at] * derivative(cell.gate, gate);
  dh_before[at] += d_reset[at] * gate;
}

}  // namespace sampan::scalar

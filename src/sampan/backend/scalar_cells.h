#pragma once

// Unit j of row r for each of CellKernels. The arrays, those of `cell` too, are pointers or a
// device's views. Each reads all before it writes, so that a GPU waits for its memory only once.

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
  const auto peephole = [&](Index k) { return item_or_zero(cell.peepholes, (k * n) + j); };
  const auto gate = [&](Real sum, Real weight, Real state) {
    return activate(cell.gate, cell.peepholes == nullptr ? sum : sum + (weight * state));
  };
  const std::array<Real, 4> sums{input(0), input(1), input(2), input(3)};
  const std::array<Real, 3> weights{peephole(0), peephole(1), peephole(2)};
  const Real before = c_before[at];
  const Real a = gates[part(0)] = activate(cell.candidate, sums[0]);
  const Real i = gates[part(1)] = gate(sums[1], weights[0], before);
  const Real f = gates[part(2)] = gate(sums[2], weights[1], before);
  const Real state = c[at] = (a * i) + (f * before);
  const Real o = gates[part(3)] = gate(sums[3], weights[2], state);
  h[at] = o * activate(cell.state, state);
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
  const std::array<Real, 3> weights{peephole(0), peephole(1), peephole(2)};
  const Real before = c_before[at];
  const Real d_h = item_or_zero(dh, at);
  const Real d_later = item_or_zero(dc, at);
  const Real state = activate(cell.state, c[at]);
  const Real d_o = dz[part(3)] = d_h * state * derivative(cell.gate, o);
  const Real d_c = d_later + (d_h * o * derivative(cell.state, state)) + (d_o * weights[2]);
  dz[part(0)] = d_c * i * derivative(cell.candidate, a);
  const Real d_i = dz[part(1)] = d_c * a * derivative(cell.gate, i);
  const Real d_f = dz[part(2)] = d_c * before * derivative(cell.gate, f);
  dc_before[at] = (d_c * f) + (d_i * weights[0]) + (d_f * weights[1]);
}

SAMPAN_SHARED void gru_gates(const auto& cell, Index r, Index j, auto gates, auto h_before,
                             auto reset) {
  const Index n = cell.size;
  const Index update = (r * 3 * n) + j;
  const Real u = gates[update] + item_or_zero(cell.bias, j);
  const Real sum = gates[update + n] + item_or_zero(cell.bias, n + j);
  const Real before = h_before[(r * n) + j];
  gates[update] = activate(cell.gate, u);
  const Real gate = gates[update + n] = activate(cell.gate, sum);
  reset[(r * n) + j] = gate * before;
}

SAMPAN_SHARED void gru_output(const auto& cell, Index r, Index j, auto gates, auto h_before,
                              auto h) {
  const Index n = cell.size;
  const Index update = (r * 3 * n) + j;
  const Real u = gates[update];
  const Real sum = gates[update + (2 * n)] + item_or_zero(cell.bias, (2 * n) + j);
  const Real before = h_before[(r * n) + j];
  const Real c = gates[update + (2 * n)] = activate(cell.candidate, sum);
  h[(r * n) + j] = ((1 - u) * before) + (u * c);
}

SAMPAN_SHARED void gru_output_gradient(const auto& cell, Index r, Index j, auto gates,
                                       auto h_before, auto dh, auto dz, auto dh_before) {
  const Index n = cell.size;
  const Index at = (r * n) + j;
  const Index update = (r * 3 * n) + j;
  const Real u = gates[update];
  const Real c = gates[update + (2 * n)];
  const Real d_h = dh[at];
  dz[update] = d_h * (c - h_before[at]) * derivative(cell.gate, u);
  dz[update + (2 * n)] = d_h * u * derivative(cell.candidate, c);
  dh_before[at] = d_h * (1 - u);
}

SAMPAN_SHARED void gru_gates_gradient(const auto& cell, Index r, Index j, auto gates, auto h_before,
                                      auto d_reset, auto dz, auto dh_before) {
  const Index n = cell.size;
  const Index at = (r * n) + j;
  const Index reset = (((r * 3) + 1) * n) + j;
  const Real gate = gates[reset];
  const Real d = d_reset[at];
  const Real so_far = dh_before[at];
  dz[reset] = d * h_before[at] * derivative(cell.gate, gate);
  dh_before[at] = so_far + (d * gate);
}

}  // namespace sampan::scalar

#include "sampan/backend/cells.h"

#include <algorithm>

#include "sampan/backend/cpu/tables.h"
#include "sampan/backend/scalar_cells.h"

namespace sampan::cpu {
namespace {

void lstm(const LstmCell& cell, Index rows, const Real* z, const Real* c_before, Real* gates,
          Real* c, Real* h) {
  for (Index r = 0; r < rows; ++r) {
    for (Index j = 0; j < cell.size; ++j) {
      scalar::lstm(cell, r, j, z, c_before, gates, c, h);
    }
  }
}

void lstm_gradient(const LstmCell& cell, Index rows, const Real* gates, const Real* c_before,
                   const Real* c, const Real* dh, const Real* dc, Real* dz, Real* dc_before) {
  for (Index r = 0; r < rows; ++r) {
    for (Index j = 0; j < cell.size; ++j) {
      scalar::lstm_gradient(cell, r, j, gates, c_before, c, dh, dc, dz, dc_before);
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
  for (Index r = 0; r < rows; ++r) {
    for (Index j = 0; j < cell.size; ++j) {
      scalar::gru_gates(cell, r, j, gates, h_before, reset);
    }
  }
}

void gru_output(const GruCell& cell, Index rows, Real* gates, const Real* h_before, Real* h) {
  for (Index r = 0; r < rows; ++r) {
    for (Index j = 0; j < cell.size; ++j) {
      scalar::gru_output(cell, r, j, gates, h_before, h);
    }
  }
}

void gru_output_gradient(const GruCell& cell, Index rows, const Real* gates, const Real* h_before,
                         const Real* dh, Real* dz, Real* dh_before) {
  for (Index r = 0; r < rows; ++r) {
    for (Index j = 0; j < cell.size; ++j) {
      scalar::gru_output_gradient(cell, r, j, gates, h_before, dh, dz, dh_before);
    }
  }
}

void gru_gates_gradient(const GruCell& cell, Index rows, const Real* gates, const Real* h_before,
                        const Real* d_reset, Real* dz, Real* dh_before) {
  for (Index r = 0; r < rows; ++r) {
    for (Index j = 0; j < cell.size; ++j) {
      scalar::gru_gates_gradient(cell, r, j, gates, h_before, d_reset, dz, dh_before);
    }
  }
}

}  // namespace

template <>
const CellKernels* reference_kernels() {
  static constexpr CellKernels kKernels{
      lstm,       lstm_gradient,       lstm_bias_gradient, gru_gates,
      gru_output, gru_output_gradient, gru_gates_gradient};
  return &kKernels;
}

}  // namespace sampan::cpu

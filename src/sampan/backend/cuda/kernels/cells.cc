#include "sampan/backend/cuda/kernels/steps.h"
#include "sampan/backend/cuda/kernels/tables.h"

namespace sampan::cuda {
namespace {

void lstm(LstmViews cell, Index rows, In z, In c_before, Out gates, Out c, Out h) {
  run_for_items(rows, LstmCommand{cell.size, cell, z, c_before, gates, c, h});
}

void lstm_gradient(LstmViews cell, Index rows, In gates, In c_before, In c, In dh, In dc, Out dz,
                   Out dc_before) {
  run_for_items(rows,
                LstmGradientCommand{cell.size, cell, gates, c_before, c, dh, dc, dz, dc_before});
}

void lstm_bias_gradient(Index n, Index rows, In dz, In c_before, In c, Out d_gate_bias,
                        Out d_peepholes) {
  if (d_gate_bias != nullptr) sum_columns(dz, 4 * n, rows, 4 * n, false, d_gate_bias);
  reduce<Sum>(
      {1, rows}, 3 * n,
      [=] SAMPAN_SHARED(Index, Index r, Index j) {
        return Sum{dz[(r * 4 * n) + n + j] * (j < 2 * n ? c_before : c)[(r * n) + (j % n)]};
      },
      [=] SAMPAN_SHARED(Index, Index j, Sum sum) {
        d_peepholes[j] = static_cast<Real>(sum.value);
      });
}

void gru_gates(GruViews cell, Index rows, Out gates, In h_before, Out reset) {
  run_for_items(rows, GruCommand{cell.size, false, cell, gates, h_before, reset});
}

void gru_output(GruViews cell, Index rows, Out gates, In h_before, Out h) {
  run_for_items(rows, GruCommand{cell.size, true, cell, gates, h_before, h});
}

void gru_output_gradient(GruViews cell, Index rows, In gates, In h_before, In dh, Out dz,
                         Out dh_before) {
  run_for_items(rows,
                GruGradientCommand{cell.size, true, cell, gates, h_before, dh, dz, dh_before});
}

void gru_gates_gradient(GruViews cell, Index rows, In gates, In h_before, In d_reset, Out dz,
                        Out dh_before) {
  run_for_items(
      rows, GruGradientCommand{cell.size, false, cell, gates, h_before, d_reset, dz, dh_before});
}

}  // namespace

void add_cell_kernels(Tables& tables) {
  CellKernels& cells = tables.cells;
  cells.lstm = Entry<lstm>();
  cells.lstm_gradient = Entry<lstm_gradient>();
  cells.lstm_bias_gradient = Entry<lstm_bias_gradient>();
  cells.gru_gates = Entry<gru_gates>();
  cells.gru_output = Entry<gru_output>();
  cells.gru_output_gradient = Entry<gru_output_gradient>();
  cells.gru_gates_gradient = Entry<gru_gates_gradient>();
}

}  // namespace sampan::cuda

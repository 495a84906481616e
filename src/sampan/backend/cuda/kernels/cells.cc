#include "sampan/backend/cuda/kernels/reduce.h"
#include "sampan/backend/cuda/kernels/tables.h"
#include "sampan/backend/scalar_cells.h"

namespace sampan::cuda {
namespace {

struct LstmViews {
  LstmViews(const LstmCell& cell)
      : size(cell.size),
        candidate(cell.candidate),
        gate(cell.gate),
        state(cell.state),
        gate_bias(cell.gate_bias),
        peepholes(cell.peepholes) {}

  Index size;
  Activation candidate;
  Activation gate;
  Activation state;
  In gate_bias;
  In peepholes;
};

struct GruViews {
  GruViews(const GruCell& cell)
      : size(cell.size), candidate(cell.candidate), gate(cell.gate), bias(cell.bias) {}

  Index size;
  Activation candidate;
  Activation gate;
  In bias;
};

void lstm(LstmViews cell, Index rows, In z, In c_before, Out gates, Out c, Out h) {
  launch(rows, cell.size, [=] SAMPAN_SHARED(Index r, Index j) {
    scalar::lstm(cell, r, j, z, c_before, gates, c, h);
  });
}

void lstm_gradient(LstmViews cell, Index rows, In gates, In c_before, In c, In dh, In dc, Out dz,
                   Out dc_before) {
  launch(rows, cell.size, [=] SAMPAN_SHARED(Index r, Index j) {
    scalar::lstm_gradient(cell, r, j, gates, c_before, c, dh, dc, dz, dc_before);
  });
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
  launch(rows, cell.size, [=] SAMPAN_SHARED(Index r, Index j) {
    scalar::gru_gates(cell, r, j, gates, h_before, reset);
  });
}

void gru_output(GruViews cell, Index rows, Out gates, In h_before, Out h) {
  launch(rows, cell.size, [=] SAMPAN_SHARED(Index r, Index j) {
    scalar::gru_output(cell, r, j, gates, h_before, h);
  });
}

void gru_output_gradient(GruViews cell, Index rows, In gates, In h_before, In dh, Out dz,
                         Out dh_before) {
  launch(rows, cell.size, [=] SAMPAN_SHARED(Index r, Index j) {
    scalar::gru_output_gradient(cell, r, j, gates, h_before, dh, dz, dh_before);
  });
}

void gru_gates_gradient(GruViews cell, Index rows, In gates, In h_before, In d_reset, Out dz,
                        Out dh_before) {
  launch(rows, cell.size, [=] SAMPAN_SHARED(Index r, Index j) {
    scalar::gru_gates_gradient(cell, r, j, gates, h_before, d_reset, dz, dh_before);
  });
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

#include "sampan/backend/cells.h"

#include <algorithm>

#include "sampan/backend/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sampan/backend/cpu/simd/cells.cc"
#include <hwy/foreach_target.h>

#include "sampan/backend/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

// A cell has only four activations. The branches are always predicted.
HWY_INLINE Vector cell_activate(Activation activation, Vector x) {
  if (activation == Activation::kClampedSigmoid) return activate<Activation::kClampedSigmoid>(x);
  if (activation == Activation::kTanh) return activate<Activation::kTanh>(x);
  return activation == Activation::kRelu ? activate<Activation::kRelu>(x) : x;
}

HWY_INLINE Vector cell_derivative(Activation activation, Vector y) {
  if (activation == Activation::kClampedSigmoid) return derivative<Activation::kClampedSigmoid>(y);
  if (activation == Activation::kTanh) return derivative<Activation::kTanh>(y);
  return activation == Activation::kRelu ? derivative<Activation::kRelu>(y) : splat(1);
}

const Real* advanced(const Real* optional, Index by) {
  return optional == nullptr ? nullptr : optional + by;
}

// out = activation(z + bias + peephole * state); bias and peephole are optional. A pass for each
// gate is faster than one for the whole cell, whose chain is too long for steps to overlap.
template <Activation kActivation>
void gate_pass(Index size, const Real* z, const Real* bias, const Real* peephole, const Real* state,
               Real* out) {
  for_each_vector(size, [=](Index j, Index count) SAMPAN_INLINE_LAMBDA {
    Vector x = load(z + j, count);
    if (bias != nullptr) x += load(bias + j, count);
    if (peephole != nullptr) x = hn::MulAdd(load(peephole + j, count), load(state + j, count), x);
    store(activate<kActivation>(x), out + j, count);
  });
}

auto gate_pass_for(Activation activation) {
  if (activation == Activation::kClampedSigmoid) return &gate_pass<Activation::kClampedSigmoid>;
  if (activation == Activation::kTanh) return &gate_pass<Activation::kTanh>;
  if (activation == Activation::kRelu) return &gate_pass<Activation::kRelu>;
  return &gate_pass<Activation::kLinear>;
}

void lstm_row(const LstmCell& cell, const Real* z, const Real* c_before, Real* gates, Real* c,
              Real* h) {
  const Index n = cell.size;
  const Activation state = cell.state;
  const auto gate = [&](Index part, const Real* seen) {
    gate_pass_for(cell.gate)(n, z + (part * n), advanced(cell.gate_bias, part * n),
                             advanced(cell.peepholes, (part - 1) * n), seen, gates + (part * n));
  };
  gate_pass_for(cell.candidate)(n, z, cell.gate_bias, nullptr, nullptr, gates);
  gate(1, c_before);
  gate(2, c_before);
  for_each_vector(n, [=](Index j, Index count) SAMPAN_INLINE_LAMBDA {
    const Vector kept = load(gates + (2 * n) + j, count) * load(c_before + j, count);
    store(hn::MulAdd(load(gates + j, count), load(gates + n + j, count), kept), c + j, count);
  });
  gate(3, c);
  for_each_vector(n, [=](Index j, Index count) SAMPAN_INLINE_LAMBDA {
    store(load(gates + (3 * n) + j, count) * cell_activate(state, load(c + j, count)), h + j,
          count);
  });
}

void lstm(const LstmCell& cell, Index rows, const Real* z, const Real* c_before, Real* gates,
          Real* c, Real* h) {
  const Index n = cell.size;
  for (Index at = 0; at < rows * n; at += n)
    lstm_row(cell, z + (4 * at), c_before + at, gates + (4 * at), c + at, h + at);
}

void lstm_gradient(const LstmCell& cell, Index rows, const Real* gates, const Real* c_before,
                   const Real* c, const Real* dh, const Real* dc, Real* dz, Real* dc_before) {
  const Index n = cell.size;
  for (Index row = 0; row < rows * n; row += n) {
    for_each_vector(n, [=](Index j, Index count) SAMPAN_INLINE_LAMBDA {
      const Index at = row + j;
      const Index part = (4 * row) + j;
      const Vector a = load(gates + part, count);
      const Vector i = load(gates + part + n, count);
      const Vector f = load(gates + part + (2 * n), count);
      const Vector o = load(gates + part + (3 * n), count);
      const Vector state = cell_activate(cell.state, load(c + at, count));
      const Vector d_h = load_or_zeros(dh, at, count);
      const Vector d_o = d_h * cell_derivative(cell.gate, o) * state;
      Vector d_c =
          hn::MulAdd(d_h * o, cell_derivative(cell.state, state), load_or_zeros(dc, at, count));
      d_c = hn::MulAdd(d_o, load_or_zeros(cell.peepholes, (2 * n) + j, count), d_c);
      const Vector d_i = d_c * (a * cell_derivative(cell.gate, i));
      const Vector d_f = d_c * (load(c_before + at, count) * cell_derivative(cell.gate, f));
      Vector d_before = hn::MulAdd(d_i, load_or_zeros(cell.peepholes, j, count), d_c * f);
      d_before = hn::MulAdd(d_f, load_or_zeros(cell.peepholes, n + j, count), d_before);
      store(d_c * (i * cell_derivative(cell.candidate, a)), dz + part, count);
      store(d_i, dz + part + n, count);
      store(d_f, dz + part + (2 * n), count);
      store(d_o, dz + part + (3 * n), count);
      store(d_before, dc_before + at, count);
    });
  }
}

void lstm_bias_gradient(Index n, Index rows, const Real* dz, const Real* c_before, const Real* c,
                        Real* d_gate_bias, Real* d_peepholes) {
  // Few enough rows that the prefetcher can follow each.
  constexpr Index kBand = 4;
  if (d_gate_bias != nullptr) std::fill_n(d_gate_bias, 4 * n, 0);
  std::fill_n(d_peepholes, 3 * n, 0);
  for (Index band = 0; band < rows; band += kBand) {
    const Index end = std::min(rows, band + kBand);
    for (Index part = d_gate_bias == nullptr ? 1 : 0; part < 4; ++part) {
      const Real* seen = part == 3 ? c : c_before;
      for_each_vector(n, [=](Index j, Index count) SAMPAN_INLINE_LAMBDA {
        Vector d_bias = zeros();
        Vector d_peephole = zeros();
        for (Index r = band; r < end; ++r) {
          const Vector d = load(dz + (((4 * r) + part) * n) + j, count);
          d_bias += d;
          d_peephole = hn::MulAdd(d, load(seen + (r * n) + j, count), d_peephole);
        }
        if (d_gate_bias != nullptr) add_to(d_bias, d_gate_bias + (part * n) + j, count);
        if (part > 0) add_to(d_peephole, d_peepholes + ((part - 1) * n) + j, count);
      });
    }
  }
}

void gru_gates(const GruCell& cell, Index rows, Real* gates, const Real* h_before, Real* reset) {
  const Index n = cell.size;
  for (Index row = 0; row < rows * n; row += n) {
    Real* parts = gates + (3 * row);
    gate_pass_for(cell.gate)(2 * n, parts, cell.bias, nullptr, nullptr, parts);
    for_each_vector(n, [=](Index j, Index count) SAMPAN_INLINE_LAMBDA {
      store(load(parts + n + j, count) * load(h_before + row + j, count), reset + row + j, count);
    });
  }
}

void gru_output(const GruCell& cell, Index rows, Real* gates, const Real* h_before, Real* h) {
  const Index n = cell.size;
  for (Index row = 0; row < rows * n; row += n) {
    const Real* update = gates + (3 * row);
    Real* candidate = gates + (3 * row) + (2 * n);
    gate_pass_for(cell.candidate)(n, candidate, advanced(cell.bias, 2 * n), nullptr, nullptr,
                                  candidate);
    for_each_vector(n, [=](Index j, Index count) SAMPAN_INLINE_LAMBDA {
      const Vector u = load(update + j, count);
      const Vector kept = (splat(1) - u) * load(h_before + row + j, count);
      store(hn::MulAdd(u, load(candidate + j, count), kept), h + row + j, count);
    });
  }
}

void gru_output_gradient(const GruCell& cell, Index rows, const Real* gates, const Real* h_before,
                         const Real* dh, Real* dz, Real* dh_before) {
  const Index n = cell.size;
  for (Index row = 0; row < rows * n; row += n) {
    for_each_vector(n, [=](Index j, Index count) SAMPAN_INLINE_LAMBDA {
      const Index part = (3 * row) + j;
      const Vector u = load(gates + part, count);
      const Vector c = load(gates + part + (2 * n), count);
      const Vector d_h = load(dh + row + j, count);
      const Vector change = c - load(h_before + row + j, count);
      store(d_h * change * cell_derivative(cell.gate, u), dz + part, count);
      store(d_h * u * cell_derivative(cell.candidate, c), dz + part + (2 * n), count);
      store(d_h * (splat(1) - u), dh_before + row + j, count);
    });
  }
}

void gru_gates_gradient(const GruCell& cell, Index rows, const Real* gates, const Real* h_before,
                        const Real* d_reset, Real* dz, Real* dh_before) {
  const Index n = cell.size;
  for (Index row = 0; row < rows * n; row += n) {
    for_each_vector(n, [=](Index j, Index count) SAMPAN_INLINE_LAMBDA {
      const Index part = (3 * row) + n + j;
      const Vector r = load(gates + part, count);
      const Vector d = load(d_reset + row + j, count);
      store(d * load(h_before + row + j, count) * cell_derivative(cell.gate, r), dz + part, count);
      add_to(d * r, dh_before + row + j, count);
    });
  }
}

constexpr CellKernels kKernels{lstm,       lstm_gradient,       lstm_bias_gradient, gru_gates,
                               gru_output, gru_output_gradient, gru_gates_gradient};

}  // namespace
}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
SAMPAN_EXPORT_KERNELS(CellKernels)
#endif

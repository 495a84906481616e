#include <algorithm>
#include <array>

#include "sampan/backend/cpu/microkernels.h"
#include "sampan/backend/cpu/tables.h"

namespace sampan::cpu {
namespace {

constexpr Index kPanelWidth = 32;

Index packed_size(Index inner, Index columns) {
  return divide_up(columns, kPanelWidth) * kPanelWidth * inner;
}

void pack(ConstMatrix weights, bool transposed, Index inner, Index columns, Range panels,
          Real* packed) {
  for (Index panel = panels.begin; panel < panels.end; ++panel) {
    for (Index k = 0; k < inner; ++k) {
      Real* row = packed + (((panel * inner) + k) * kPanelWidth);
      for (Index j = 0; j < kPanelWidth; ++j) {
        const Index column = (panel * kPanelWidth) + j;
        const Index at = transposed ? (column * weights.stride) + k : (k * weights.stride) + column;
        row[j] = column < columns ? weights.data[at] : 0;
      }
    }
  }
}

void multiply(const Matmul& p, Range panels) {
  for (Index panel = panels.begin; panel < panels.end; ++panel) {
    const Index first = panel * kPanelWidth;
    const Real* weights = p.packed + (first * p.inner);
    for (Index r = 0; r < p.rows; ++r) {
      std::array<Real, kPanelWidth> sums{};
      for (Index k = 0; k < p.inner; ++k) {
        const Real a = p.a.data[(r * p.a.stride) + k];
#pragma GCC unroll 32
        for (Index j = 0; j < kPanelWidth; ++j) sums[j] += a * weights[(k * kPanelWidth) + j];
      }
      for (Index c = first; c < std::min(first + kPanelWidth, p.columns); ++c) {
        Real sum = sums[c - first];
        if (p.addend.data != nullptr) sum += p.addend.data[(r * p.addend.stride) + c];
        if (p.bias != nullptr) sum += p.bias[c];
        p.out.data[(r * p.out.stride) + c] = p.relu && sum < 0 ? 0 : sum;
      }
    }
  }
}

void multiply_transposed(const TransposedMatmul& p) {
  if (!p.accumulate) {
    for (Index r = 0; r < p.rows; ++r) std::fill_n(p.out.data + (r * p.out.stride), p.columns, 0);
    if (p.column_sums != nullptr) std::fill_n(p.column_sums, p.columns, 0);
  }
  for (Index k = 0; k < p.inner; ++k) {
    const Real* b = p.b.data + (k * p.b.stride);
    for (Index r = 0; r < p.rows; ++r) {
      const Real a = p.a.data[(k * p.a.stride) + r];
      Real* out = p.out.data + (r * p.out.stride);
      for (Index c = 0; c < p.columns; ++c) out[c] += a * b[c];
    }
    if (p.column_sums == nullptr) continue;
    for (Index c = 0; c < p.columns; ++c) p.column_sums[c] += b[c];
  }
}

void transpose(ConstMatrix in, Index rows, Index columns, Matrix out) {
  for (Index r = 0; r < rows; ++r) {
    for (Index c = 0; c < columns; ++c)
      out.data[(c * out.stride) + r] = in.data[(r * in.stride) + c];
  }
}

}  // namespace

template <>
const MatmulMicrokernels* reference_kernels() {
  static constexpr MatmulMicrokernels kKernels{kPanelWidth, packed_size,         pack,
                                               multiply,    multiply_transposed, transpose};
  return &kKernels;
}

}  // namespace sampan::cpu

#pragma once

#include "sampan/backend/precision.h"
#include "sampan/base/buffer.h"

namespace sampan {

class PackCache;
struct ElementwiseProgram;

// Row-major matrices; `stride` is the distance between rows.
struct ConstMatrix {
  const Real* data = nullptr;
  Index stride = 0;
};

struct Matrix {
  Real* data = nullptr;
  Index stride = 0;
};

// An [inner][columns] matrix, which is stored as its transpose if `transposed`.
struct WeightView {
  const Real* data = nullptr;
  Index inner = 0;
  Index columns = 0;
  bool transposed = false;
  // On the CPU, one of these may stand in place of `data`.
  const std::uint16_t* halves = nullptr;  // bfloat16
  const std::int8_t* integers = nullptr;
  const Real* scales = nullptr;  // of the integers, [columns]

  Index stride() const { return transposed ? inner : columns; }
  Index place(Index k, Index column) const {
    return transposed ? (column * inner) + k : (k * columns) + column;
  }
};

// out = epilogue(a * W + addend + bias)
struct Matmul {
  Index rows = 0;
  Index inner = 0;  // K; that of the weights, or 0 if `a` is known to be zeros
  Index columns = 0;
  ConstMatrix a;  // [rows][inner]
  WeightView weights;
  const Real* packed = nullptr;  // from MatmulKernels::pack
  ConstMatrix addend;            // optional; may be `out` itself
  const Real* bias = nullptr;    // optional, [columns]
  Matrix out;
  // Visit the weights last to first. A loop alternates this from step to step, so that weights that
  // are a little too large for the cache are still mostly found in it.
  bool backwards = false;
  // It is a step of a loop, so the weights need not be fetched from memory ahead of their use.
  bool stepwise = false;
  bool relu = false;                             // negative results become 0
  const ElementwiseProgram* epilogue = nullptr;  // optional; `out` must then be contiguous
};

// out = transpose(a) * b, or out += that: the gradient of a weight.
struct TransposedMatmul {
  Index rows = 0;     // of out; the width of a
  Index columns = 0;  // of out; the width of b
  Index inner = 0;    // the rows of a and b; may be millions
  ConstMatrix a;
  ConstMatrix b;
  Matrix out;
  bool accumulate = false;
  Real* column_sums = nullptr;  // optional, [columns]: set to (or increased by) the sums of b
};

struct MatmulKernels {
  // What Matmul::packed points to; empty if the back end reads W in place. The cache is optional.
  Array<Real> (*pack)(const WeightView& weights, PackCache* cache);
  void (*multiply)(const Matmul& matmul);  // parallel
  void (*multiply_serial)(const Matmul& matmul);
  void (*multiply_transposed)(const TransposedMatmul& matmul);  // parallel
  // out[c][r] = in[r][c]
  void (*transpose)(ConstMatrix in, Index rows, Index columns, Matrix out);
  // The same for `count` consecutive matrices. Parallel.
  void (*transpose_batch)(const Real* in, Index count, Index rows, Index columns, Real* out);
};

}  // namespace sampan

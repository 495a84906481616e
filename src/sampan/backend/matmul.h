#pragma once

#include "sampan/base/types.h"

namespace sampan {

// Row-major matrices; `stride` is the distance between rows.
struct ConstMatrix {
  const Real* data = nullptr;
  Index stride = 0;
};

struct Matrix {
  Real* data = nullptr;
  Index stride = 0;
};

// out = a * W + addend + bias, for the columns of `panels`. All pointers are to column 0.
struct Matmul {
  Index rows = 0;
  Index inner = 0;
  Index columns = 0;
  ConstMatrix a;                 // [rows][depth]
  const Real* packed = nullptr;  // W, [depth][columns]
  Range panels;
  ConstMatrix addend;          // optional; may be `out` itself
  const Real* bias = nullptr;  // optional, [columns]
  Matrix out;
  // Visit the panels last to first. A loop alternates this from step to step, so that weights that
  // are a little too large for the cache are still mostly found in it.
  bool backwards = false;
  bool relu = false;  // negative results become 0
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
  // Packed weights are panels of this many columns, the last one padded.
  Index panel_width;
  Index (*packed_size)(Index inner, Index columns);
  // Packs `panels` of W. `weights` is [depth][columns], or [columns][depth] if `transposed`.
  void (*pack)(ConstMatrix weights, bool transposed, Index inner, Index columns, Range panels,
               Real* packed);
  void (*multiply)(const Matmul& matmul);
  void (*multiply_transposed)(const TransposedMatmul& matmul);
  // out[c][r] = in[r][c]
  void (*transpose)(ConstMatrix in, Index rows, Index columns, Matrix out);
};

}  // namespace sampan

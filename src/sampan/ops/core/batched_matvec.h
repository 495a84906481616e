#pragma once

#include "sampan/graph/graph.h"

// Batched mat-vecs within a row, which may hold a small matrix as equal pieces side by side. A
// result has the structure of the first operand. Widths must be fixed, but for a single piece's
// norm.

namespace sampan::ops {

// y[k] = v . piece k, for `count` pieces.
Var batched_matvec(Var v, Var pieces, Index count);
// The sum of weights[k] * piece k, for pieces of `width`.
Var batched_vecmat(Var weights, Var pieces, Index width);
// Piece k is a[k] * b.
Var outer(Var a, Var b);
// The Euclidean length of each of `count` pieces, with no gradient where it is 0.
Var batched_norms(Var pieces, Index count);
// y[i] = the sum of a[(i + j - centre) mod a.width] * b[j], where the centre is b's middle column.
Var circular_correlation(Var a, Var b);

}  // namespace sampan::ops

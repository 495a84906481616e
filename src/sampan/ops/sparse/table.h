#pragma once

#include "sampan/graph/graph.h"

// Ops that read only some rows of a table. Its gradient is a row set.

namespace sampan::ops {

// The rows that each row's ids name, side by side. The id -1 gives zeros.
Var lookup(Var ids, Var table);
// x * table, for sparse x.
Var sparse_matmul(Var x, Var table);
// A sparse row for each sample, which counts its ids. -1 is left out.
Var bag(Var ids, Var table);
// The gradient of the table in lookup or sparse_matmul, given that of the result.
Var table_gradient(Var x, Var table, Var dy);

// The type of every op that can take its tables, if they have several rows, from a provider.
struct ReadsByRow {};
struct Lookup {};
struct TableGradient {};

}  // namespace sampan::ops

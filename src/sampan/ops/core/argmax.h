#pragma once

#include "sampan/graph/graph.h"

// Choices among columns. None has a gradient.

namespace sampan::ops {

struct Maximum {
  Var ids;
  Var value;
};

// Of each row; the lowest column on ties.
Maximum row_maximum(Var x);
// Ids: 1 where the id is `id`, else 0.
Var equals_id(Var ids, Index id);
// Width 1: 0 where the label is among the `top_k` best columns, else 1.
Var misses(Var scores, Var labels, Index top_k);

}  // namespace sampan::ops

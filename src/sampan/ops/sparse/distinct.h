#pragma once

#include "sampan/graph/graph.h"

// Computing something once for each id of a batch, however often it occurs.

namespace sampan::ops {

struct Distinct {
  Var ids;     // a sample for each id that occurs, -1 included
  Var places;  // for each of the given ids, its row among those
};

// The ids must name rows of the table.
Distinct distinct_ids(Var ids, Var table);
// Row r is row places[r] of `rows`, all of which are named. The places may be a time-major buffer.
Var broadcast_rows(Var places, Var rows);

}  // namespace sampan::ops

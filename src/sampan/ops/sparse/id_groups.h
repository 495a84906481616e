#pragma once

#include <span>

#include "sampan/backend/rows.h"
#include "sampan/base/buffer.h"
#include "sampan/base/function_ref.h"

namespace sampan::ops {

// The places at which each id occurs. Group g is places[starts[g], starts[g + 1]), in rising order.
struct IdGroups {
  Array<Index> ids;  // rising
  Array<Index> starts;
  Array<Index> places;
};

// The ids lie in [-1, id_count); -1 is left out. Takes linear time.
IdGroups group_ids(std::span<const Index> ids, Index id_count);

// The same for the entries of sparse rows, with each entry's row for its place.
IdGroups group_entries(const Index* ids, Segments rows, Index id_count);

// Calls task(groups) on all threads. Frequent ids are mostly low ones, so the threads get equal
// numbers of places and not of groups.
void share_groups(const IdGroups& groups, Index place_cost, FunctionRef<void(Range)> task);

}  // namespace sampan::ops

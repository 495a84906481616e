#pragma once

#include <optional>

#include "sampan/graph/graph.h"

namespace sampan::ops {

// Ids: `offset` plus each row's position in its innermost sequence. One that is longer than
// `max_length` is a DataError. With a `padding_id`, x holds ids, and a row with that id gets
// offset - 1 and is not counted.
Var positions(Var x, Index max_length, Index offset, std::optional<Index> padding_id);

}  // namespace sampan::ops

#pragma once

#include "sampan/graph/op.h"

namespace sampan::ops {

// Each sample's row at its first or its last step, straight from a time-major buffer of dense rows.
// A sample with no steps gives zeros.
Var end_step(Var time_major, bool last, const Type& result);

}  // namespace sampan::ops

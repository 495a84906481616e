#pragma once

#include "sampan/graph/graph.h"

namespace sampan::ops {

// Rows of `width` zeros whose memory holds all the numbers of x from `offset` on, with no regard to
// rows. The original's concat treated an identity projection so.
Var lay_end_to_end(Var x, Index offset, Index width);

}  // namespace sampan::ops

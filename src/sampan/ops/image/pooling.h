#pragma once

#include "sampan/backend/pooling.h"
#include "sampan/ops/image/sliding.h"

// Pooling of channels-last images.

namespace sampan::ops {

Var pool_images(Var x, const Sliding& sliding, Pool pool);
// Into bins by bins pixels, whatever the size of the images. The window of `sliding` is not used.
Var pool_into_bins(Var x, const Sliding& sliding, Pool pool, Index bins);

}  // namespace sampan::ops

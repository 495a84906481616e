#pragma once

#include "sampan/backend/window.h"

namespace sampan {

enum class Pool : char {
  kMax,            // every cell that equals the maximum gets the whole gradient
  kFirstMax,       // only the first does
  kAverage,        // over the cells inside the image
  kPaddedAverage,  // over the whole window
};

// Of one channels-last image. A window with no cell of the image gives 0, and a NaN wins.
struct Pooling {
  Pool pool = Pool::kMax;
  Window window;
  Index channels = 0;
};

struct PoolingKernels {
  // Sets those lines of y; a line is all the positions that differ only in width.
  void (*pool)(const Pooling& pooling, const Real* x, Range lines, Real* y);
  // Sets dx. The averages read neither x nor y.
  void (*pool_gradient)(const Pooling& pooling, const Real* x, const Real* y, const Real* dy,
                        Real* dx);
};

}  // namespace sampan

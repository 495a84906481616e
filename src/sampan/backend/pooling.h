#pragma once

#include "sampan/backend/window.h"

namespace sampan {

enum class Pool : char {
  kMax,            // every cell that equals the maximum gets the whole gradient
  kFirstMax,       // only the first does
  kAverage,        // over the input pixels inside the image
  kPaddedAverage,  // over the whole window
};

// Of one channels-last image. A window with no input pixel of the image gives 0, and a NaN wins.
struct Pooling {
  Pool pool = Pool::kMax;
  Window window;
  Index channels = 0;
};

// Both are parallel.
struct PoolingKernels {
  void (*pool)(const Pooling& pooling, Index samples, const Real* x, Real* y);
  // The averages read neither x nor y, which may then be null.
  void (*gradient)(const Pooling& pooling, Index samples, const Real* x, const Real* y,
                   const Real* dy, Real* dx);
};

}  // namespace sampan

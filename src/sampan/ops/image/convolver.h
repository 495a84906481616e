#pragma once

#include "sampan/backend/pack_cache.h"
#include "sampan/backend/window.h"

// The three products of a convolution, on channels-last images and all threads.

namespace sampan::ops {

// x is [samples][the window's cells][channels], y is [samples][its positions][filters], and the
// weights are [filters][channels / groups][its taps].
struct Convolution {
  Window window;
  Index samples = 0;
  Index channels = 0;
  Index filters = 0;
  Index groups = 1;
};

struct Filters {
  const Real* weights = nullptr;
  PackCache* cache = nullptr;  // optional
};

// What follows the sums.
struct Finish {
  const Real* bias = nullptr;  // optional, with a number for each channel of the result
  bool relu = false;
};

void convolve(const Backend& backend, const Convolution& shape, const Real* x, Filters filters,
              Finish finish, Real* y);
// The adjoint map, which is also the gradient of x.
void convolve_transposed(const Backend& backend, const Convolution& shape, const Real* y,
                         Filters filters, Finish finish, Real* x);
void filter_gradient(const Backend& backend, const Convolution& shape, const Real* x,
                     const Real* dy, Real* d_weights);

}  // namespace sampan::ops

#pragma once

#include "sampan/ops/image/convolver.h"

// The products of ops/image/convolver.h for 3 x 3 filters at stride 1, with a quarter of the
// arithmetic.

namespace sampan::ops::winograd {

// Never depends on the number of samples, so that a sample's result does not depend on its batch.
bool suits(const Backend& backend, const Convolution& shape);

void convolve(const Backend& backend, const Convolution& shape, const Real* x, Filters filters,
              Finish finish, Real* y);
void convolve_transposed(const Backend& backend, const Convolution& shape, const Real* y,
                         Filters filters, Finish finish, Real* x);
void filter_gradient(const Backend& backend, const Convolution& shape, const Real* x,
                     const Real* dy, Real* d_weights);

}  // namespace sampan::ops::winograd

#pragma once

#include "sampan/backend/convolution.h"
#include "sampan/backend/cpu/backends.h"

// ConvolutionKernels for 3 x 3 filters at stride 1, with a quarter of the
// arithmetic.

namespace sampan::cpu::winograd {

// Never depends on the number of samples, so that a sample's result does not depend on its batch.
bool suits(const CpuBackend& backend, const ConvolutionShape& shape);

void convolve(const CpuBackend& backend, const ConvolutionShape& convolution, bool transposed,
              const Real* source, Filters filters, Epilogue epilogue, Real* target);
void filter_gradient(const CpuBackend& backend, const ConvolutionShape& convolution, const Real* x,
                     const Real* dy, Real* d_weights);

}  // namespace sampan::cpu::winograd

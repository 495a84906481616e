#pragma once

#include "sampan/backend/convolution.h"
#include "sampan/backend/cpu/backends.h"

// ConvolutionKernels for 3 x 3 filters at stride 1, with a quarter of the
// arithmetic.

namespace sampan::cpu::winograd {

// Never depends on the number of samples, so that a sample's result does not depend on its batch.
bool suits(const CpuBackend& backend, const ConvolutionShape& shape);

// What one thread needs for any kernel of this convolution.
Index scratch_size(const CpuBackend& backend, const ConvolutionShape& convolution);

Array<Real> filter_points(const CpuBackend& backend, const ConvolutionShape& convolution,
                          bool transposed, Filters filters);
// On the calling thread if it is given scratch memory, and otherwise parallel.
void convolve(const CpuBackend& backend, const ConvolutionShape& convolution, bool transposed,
              const Real* source, const Real* points, Epilogue epilogue, Real* scratch,
              Real* target);
void filter_gradient(const CpuBackend& backend, const ConvolutionShape& convolution, const Real* x,
                     const Real* dy, Real* d_weights);

// The steps of that gradient: its size at the points, its sums there on the calling thread, and its
// way back to the filters.
Index points_size(const CpuBackend& backend, const ConvolutionShape& convolution);
void add_up_points(const CpuBackend& backend, const ConvolutionShape& convolution, const Real* x,
                   const Real* dy, bool accumulate, Real* scratch, Real* d_points);
void points_to_filters(const CpuBackend& backend, const ConvolutionShape& convolution,
                       const Real* d_points, Real* d_weights);

}  // namespace sampan::cpu::winograd

#pragma once

#include "sampan/backend/convolution.h"
#include "sampan/backend/cpu/backends.h"

// Two of the ConvolutionKernels.

namespace sampan::cpu {

void filter_gradient(const CpuBackend& backend, const ConvolutionShape& shape, const Real* x,
                     const Real* dy, Real* d_weights);
std::unique_ptr<ChunkKernel> filter_gradient_chunks(const CpuBackend& backend,
                                                    const ConvolutionShape& shape, Real* d_weights);

}  // namespace sampan::cpu

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sampan/base/buffer.h"

namespace sampan {

struct MatmulKernels;
struct ElementwiseKernels;
struct CellKernels;
struct RowKernels;
struct AttentionKernels;
struct UpdateKernels;
struct ConvolutionKernels;
struct PoolingKernels;
struct BatchNormKernels;

// A table of kernels for each family. Kernels know only pointers and sizes, check nothing, accept
// zero sizes and run on the calling thread: ops split the work. A row's result never depends on
// which other rows are in the call, so no split changes the bits.
struct Backend {
  std::string_view name;
  Device device;
  const MatmulKernels* matmul;
  const ElementwiseKernels* elementwise;
  const CellKernels* cells;
  const RowKernels* rows;
  const AttentionKernels* attention;
  const UpdateKernels* update;
  const ConvolutionKernels* convolution;
  const PoolingKernels* pooling;
  const BatchNormKernels* batch_norm;
};

// The CPU back ends that this machine can run, best first. The last is "plain": simple loops that
// tests compare the others with.
const std::vector<const Backend*>& cpu_backends();

// The best of them, or the one that SAMPAN_ISA names. Throws Error, listing the accepted names, if
// that one is unknown or cannot run here.
const Backend& cpu_backend();

}  // namespace sampan

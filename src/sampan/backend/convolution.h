#pragma once

#include <memory>

#include "sampan/backend/chunk.h"
#include "sampan/backend/window.h"

namespace sampan {

class PackCache;

// x is [samples][input size][channels], y is [samples][output size][filters], and the weights are
// [filters][channels / groups][kernel size].
struct ConvolutionShape {
  Window window;
  Index samples = 0;
  Index channels = 0;
  Index filters = 0;
  Index groups = 1;

  // Whether the weights lie the same way with their channels last.
  bool has_one_order() const {
    return channels == groups || volume(window, &WindowAxis::kernel_size) == 1;
  }
};

struct Filters {
  const Real* weights = nullptr;
  PackCache* cache = nullptr;  // optional
  // The weights as [filters][kernel size][channels / groups], if the back end asks for them and
  // that is another order.
  const Real* channels_last = nullptr;
};

struct Epilogue {
  const Real* bias = nullptr;  // optional, with a number for each channel of the result
  bool relu = false;
};

// All are parallel.
struct ConvolutionKernels {
  using Kernel = void (*)(const ConvolutionShape& shape, const Real* in, Filters filters,
                          Epilogue epilogue, Real* out);

  Kernel convolve;
  // From y to x, which is also the gradient of x.
  Kernel convolve_transposed;
  void (*filter_gradient)(const ConvolutionShape& shape, const Real* x, const Real* dy,
                          Real* d_weights);

  // The same by chunks, whose inputs and outputs are in the order above.
  std::unique_ptr<ChunkKernel> (*convolve_chunks)(const ConvolutionShape& shape, bool transposed,
                                                  Filters filters, Epilogue epilogue) = nullptr;
  std::unique_ptr<ChunkKernel> (*filter_gradient_chunks)(const ConvolutionShape& shape,
                                                         Real* d_weights) = nullptr;
};

}  // namespace sampan

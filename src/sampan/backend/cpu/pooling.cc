#include "sampan/backend/pooling.h"

#include "sampan/backend/cpu/backends.h"
#include "sampan/base/thread_pool.h"

namespace sampan::cpu {
namespace {

Index image_size(const Pooling& pooling, Index WindowAxis::* side) {
  return volume(pooling.window, side) * pooling.channels;
}

void pool_images(const CpuBackend& backend, const Pooling& pooling, Index samples, const Real* x,
                 Real* y) {
  const Index x_size = image_size(pooling, &WindowAxis::input_size);
  const Index y_size = image_size(pooling, &WindowAxis::output_size);
  const Index lines = pooling.window[0].output_size * pooling.window[1].output_size;
  Index line_cost = pooling.window[2].output_size * pooling.channels;
  for (const WindowAxis& axis : pooling.window)
    line_cost *= std::min(axis.kernel_size, axis.input_size);
  parallel_ranges(samples * lines, line_cost, [&](Range part) {
    for (Index s = part.begin / lines; s * lines < part.end; ++s) {
      const Range own{std::max<Index>(part.begin - (s * lines), 0),
                      std::min(part.end - (s * lines), lines)};
      backend.micro.pooling->pool(pooling, x + (s * x_size), own, y + (s * y_size));
    }
  });
}

void pool_images_gradient(const CpuBackend& backend, const Pooling& pooling, Index samples,
                          const Real* x, const Real* y, const Real* dy, Real* dx) {
  const Index x_size = image_size(pooling, &WindowAxis::input_size);
  const Index y_size = image_size(pooling, &WindowAxis::output_size);
  parallel_ranges(samples, 4 * x_size, [&](Range part) {
    for (Index s = part.begin; s < part.end; ++s) {
      backend.micro.pooling->pool_gradient(pooling, x != nullptr ? x + (s * x_size) : x,
                                           y != nullptr ? y + (s * y_size) : y, dy + (s * y_size),
                                           dx + (s * x_size));
    }
  });
}

}  // namespace

const PoolingKernels* pooling_kernels(Isa isa) {
  return bind_kernels<PoolingKernels, pool_images, pool_images_gradient>(isa);
}

}  // namespace sampan::cpu

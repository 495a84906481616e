#include <algorithm>
#include <vector>

#include "sampan/backend/cpu/microkernels.h"
#include "sampan/backend/cpu/tables.h"
#include "sampan/backend/scalar.h"

namespace sampan::cpu {
namespace {

// Sets `inputs` to where the pixels under the window begin.
void find_inputs(const Pooling& p, Index position, std::vector<Index>& inputs) {
  const auto& [depth, height, width] = p.window;
  const Index line = position / width.output_size;
  const Range zs = depth.covered(line / height.output_size);
  const Range ys = height.covered(line % height.output_size);
  const Range xs = width.covered(position % width.output_size);
  inputs.clear();
  for (Index z = zs.begin; z < zs.end; ++z) {
    for (Index y = ys.begin; y < ys.end; ++y) {
      for (Index x = xs.begin; x < xs.end; ++x) {
        inputs.push_back(((((z * height.input_size) + y) * width.input_size) + x) * p.channels);
      }
    }
  }
}

// 0 for a maximum.
Real divisor(const Pooling& p, const std::vector<Index>& inputs) {
  if (p.pool == Pool::kPaddedAverage)
    return static_cast<Real>(volume(p.window, &WindowAxis::kernel_size));
  return p.pool == Pool::kAverage ? static_cast<Real>(inputs.size()) : 0;
}

void pool(const Pooling& p, const Real* x, Range lines, Real* y) {
  const Index width = p.window[2].output_size;
  std::vector<Index> inputs;
  for (Index position = lines.begin * width; position < lines.end * width; ++position) {
    find_inputs(p, position, inputs);
    const Real count = divisor(p, inputs);
    for (Index c = 0; c < p.channels; ++c) {
      Real sum = 0;
      Real best = inputs.empty() ? 0 : x[inputs[0] + c];
      for (const Index input : inputs) {
        sum += x[input + c];
        if (scalar::beats(x[input + c], best)) best = x[input + c];
      }
      y[(position * p.channels) + c] = count > 0 ? sum / count : best;
    }
  }
}

void pool_gradient(const Pooling& p, const Real* x, const Real* y, const Real* dy, Real* dx) {
  std::fill_n(dx, volume(p.window, &WindowAxis::input_size) * p.channels, 0);
  std::vector<Index> inputs;
  for (Index position = 0; position < volume(p.window, &WindowAxis::output_size); ++position) {
    find_inputs(p, position, inputs);
    const Real count = divisor(p, inputs);
    for (Index c = 0; c < p.channels; ++c) {
      const Index at = (position * p.channels) + c;
      for (const Index input : inputs) {
        if (count > 0) {
          dx[input + c] += dy[at] / count;
        } else if (x[input + c] == y[at]) {
          dx[input + c] += dy[at];
          if (p.pool == Pool::kFirstMax) break;
        }
      }
    }
  }
}

}  // namespace

template <>
const PoolingMicrokernels* reference_kernels() {
  static constexpr PoolingMicrokernels kKernels{pool, pool_gradient};
  return &kKernels;
}

}  // namespace sampan::cpu

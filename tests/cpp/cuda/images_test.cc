#include <cmath>

#include "rig.h"
#include "sampan/backend/batch_norm.h"
#include "sampan/backend/convolution.h"
#include "sampan/backend/pooling.h"

namespace sampan::test {
namespace {

// Some have depth, and some round the number of positions up, which cuDNN cannot.
Window random_window(RandomKey key, bool dilated) {
  Window window;
  const bool rounds_up = key.uniform(0) < 0.3;
  for (int i = key.uniform(1) < 0.3 ? 0 : 1; i < 3; ++i) {
    const auto draw = [&](int which, Index count) {
      return static_cast<Index>(key.child(i).child(which).bits() % count);
    };
    WindowAxis& axis = window[i];
    axis = {1 + draw(0, 3), 1 + draw(1, 3), draw(2, 2), dilated ? 1 + draw(3, 2) : 1};
    axis.input_size = axis.span() + draw(4, 4);
    const Index room = axis.input_size + (2 * axis.padding) - axis.span();
    axis.output_size = 1 + (rounds_up ? divide_up(room, axis.stride) : room / axis.stride);
  }
  return window;
}

// Calls each(x's place, the weight's, y's) for every product of a convolution.
void for_each_product(const ConvolutionShape& shape, FunctionRef<void(Index, Index, Index)> each) {
  const Index taps = volume(shape.window, &WindowAxis::kernel_size);
  const Index channels = shape.channels / shape.groups;
  for (Index pixel = 0; pixel < shape.samples * volume(shape.window, &WindowAxis::output_size);
       ++pixel) {
    for (Index tap = 0; tap < taps; ++tap) {
      Index position = pixel, offset = tap, cell = 0, stride = 1;
      bool inside = true;
      for (int i = 2; i >= 0; --i) {
        const WindowAxis& axis = shape.window[i];
        const Index at = (position % axis.output_size * axis.stride) +
                         (offset % axis.kernel_size * axis.dilation) - axis.padding;
        inside = inside && at >= 0 && at < axis.input_size;
        cell += at * stride;
        stride *= axis.input_size;
        position /= axis.output_size;
        offset /= axis.kernel_size;
      }
      for (Index k = 0; inside && k < shape.filters * channels; ++k) {
        const Index group = k / channels / (shape.filters / shape.groups);
        each(((cell + (position * stride)) * shape.channels) + (group * channels) + (k % channels),
             (k * taps) + tap, (pixel * shape.filters) + (k / channels));
      }
    }
  }
}

TEST_CASE("convolution") {
  for (int choice = 0; choice < 48; ++choice) {
    const Index groups = 1 + (choice % 2);
    const ConvolutionShape shape{random_window(RandomKey(choice), true), choice < 2 ? 0 : 2,
                                 groups * (1 + (choice % 3)), groups * 2, groups};
    const Index x_size =
        shape.samples * volume(shape.window, &WindowAxis::input_size) * shape.channels;
    const Index y_size =
        shape.samples * volume(shape.window, &WindowAxis::output_size) * shape.filters;
    const Index count =
        shape.filters * shape.channels / groups * volume(shape.window, &WindowAxis::kernel_size);
    compare_sides(text("convolution ", choice), [&](Side& side) {
      const Real* const x = side.random(x_size);
      const Real* const dy = side.random(y_size);
      const Real* const weights = side.random(count);
      const Real* const bias = side.random(shape.filters + shape.channels);
      Real* const y = side.random(y_size);
      Real* const dx = side.random(x_size);
      Real* const d_weights = side.random(count);
      if (side.on_gpu()) {
        const ConvolutionKernels& kernels = *side.backend().convolution;
        side.backend().matmul->transpose_batch(weights, shape.filters, shape.channels / groups,
                                               volume(shape.window, &WindowAxis::kernel_size),
                                               d_weights);
        const Filters filters{weights, nullptr, shape.has_one_order() ? nullptr : d_weights};
        kernels.convolve(shape, x, filters, {bias, true}, y);
        kernels.convolve_transposed(shape, dy, filters, {bias}, dx);
        return kernels.filter_gradient(shape, x, dy, d_weights);
      }
      for (Index i = 0; i < y_size; ++i) y[i] = bias[i % shape.filters];
      for (Index i = 0; i < x_size; ++i) dx[i] = bias[i % shape.channels];
      std::fill_n(d_weights, count, 0);
      for_each_product(shape, [&](Index cell, Index weight, Index result) {
        y[result] += x[cell] * weights[weight];
        dx[cell] += dy[result] * weights[weight];
        d_weights[weight] += x[cell] * dy[result];
      });
      for (Index i = 0; i < y_size; ++i) y[i] = std::max<Real>(y[i], 0);
    });
  }
}

TEST_CASE("pooling") {
  constexpr Index kSamples = 2;
  for (int choice = 0; choice < 96; ++choice) {
    const Pooling pooling{static_cast<Pool>(choice % 4), random_window(RandomKey(choice), false),
                          3};
    const Index x_size = volume(pooling.window, &WindowAxis::input_size) * pooling.channels;
    const Index y_size = volume(pooling.window, &WindowAxis::output_size) * pooling.channels;
    compare_sides(text("pooling ", choice), [&](Side& side) {
      const Real* const x = side.tied(kSamples * x_size, choice % 3 == 0);
      const Real* const dy = side.random(kSamples * y_size);
      Real* const y = side.random(kSamples * y_size);
      Real* const dx = side.random(kSamples * x_size);
      const bool reads = pooling.pool == Pool::kMax || pooling.pool == Pool::kFirstMax;
      side.backend().pooling->pool(pooling, kSamples, x, y);
      side.backend().pooling->gradient(pooling, kSamples, reads ? x : nullptr, reads ? y : nullptr,
                                       dy, dx);
    });
  }
}

void reference_moments(const Real* x, Index pixels, Index channels, Real* mean, Real* variance) {
  for (Index c = 0; c < channels; ++c) {
    const double share = 1 / static_cast<double>(std::max<Index>(pixels, 1));
    double center = 0, spread = 0;
    for (Index r = 0; r < pixels; ++r) center += share * x[(r * channels) + c];
    for (Index r = 0; r < pixels; ++r)
      spread += share * std::pow(x[(r * channels) + c] - center, 2);
    mean[c] = static_cast<Real>(center);
    variance[c] = static_cast<Real>(spread);
  }
}

TEST_CASE("batch norm") {
  constexpr Index kChannels = 4;
  for (int choice = 0; choice < 32; ++choice) {
    const Index pixels = std::array<Index, 4>{0, 1, 9, 2500}[choice % 4];
    const bool own = (choice & 4) != 0, limited = (choice & 8) != 0, in_place = (choice & 16) != 0;
    compare_sides(
        text("batch norm ", choice),
        [&](Side& side) {
          const Real* const x = side.random(pixels * kChannels, 99, 101);
          Real* const dy = side.random(pixels * kChannels);
          Real* const mean = side.random(kChannels, 99, 101);
          Real* const variance = side.random(kChannels, -0.5, 1);
          const ChannelNorm norm{pixels,
                                 kChannels,
                                 mean,
                                 variance,
                                 side.random(kChannels),
                                 in_place ? nullptr : side.random(kChannels),
                                 0.1,
                                 limited ? -0.25F : -kInfinity,
                                 limited ? 0.5F : kInfinity,
                                 own};
          Real* const y = side.random(pixels * kChannels);
          Real* const d_norm = side.random(2 * kChannels);
          Real* const dx = in_place ? dy : side.random(pixels * kChannels);
          const BatchNormKernels& kernels = *side.backend().batch_norm;
          if (own)
            (side.on_gpu() ? kernels.moments : reference_moments)(x, pixels, kChannels, mean,
                                                                  variance);
          kernels.normalize(norm, x, y);
          kernels.gradient(norm, x, dy, d_norm, d_norm + kChannels, dx);
        },
        1e-4);
  }
}

}  // namespace
}  // namespace sampan::test

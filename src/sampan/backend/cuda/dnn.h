#pragma once

// All calls of cuDNN, in its own terms. nvidia/ makes them, and host/ imitates them. Each returns
// false, having written nothing, if cuDNN does not support the case.

#include <array>
#include <compare>

#include "sampan/backend/cuda/view.h"

namespace sampan::cuda::dnn {

// The sizes are in the order N, C, [D,] H, W whatever the order in memory, which the strides give.
struct Tensor {
  int rank = 4;
  std::array<int, 5> sizes{};
  std::array<int, 5> strides{};

  auto operator<=>(const Tensor&) const = default;
};

// For each of the last rank - 2 axes. The padding is the same on both sides, and the result has
// 1 + (input size + 2 * padding - the window's span) / stride positions, rounded down.
struct Slide {
  std::array<int, 3> size{};
  std::array<int, 3> padding{};
  std::array<int, 3> stride{};
  std::array<int, 3> dilation{};

  auto operator<=>(const Slide&) const = default;
};

// A cross-correlation. The filters are channels-last: [filters][kernel size][channels / groups].
struct Convolution {
  Tensor x;
  Tensor y;
  Slide slide;
  int groups = 1;

  auto operator<=>(const Convolution&) const = default;
};

bool convolution_forward(const Convolution& convolution, In x, In filters, Out y);
bool convolution_backward_data(const Convolution& convolution, In filters, In dy, Out dx);
bool convolution_backward_filter(const Convolution& convolution, In x, In dy, Out d_filters);

enum class PoolMode : char { kMax, kAverageWithPadding, kAverageWithoutPadding };

struct Pooling {
  PoolMode mode = PoolMode::kMax;
  Tensor x;
  Tensor y;
  Slide slide;
};

// NaN propagates.
bool pooling_forward(const Pooling& pooling, In x, Out y);
// Only for the averages: cuDNN gives a maximum's gradient to one of the tied input pixels,
// unspecified.
bool pooling_backward(const Pooling& pooling, In dy, Out dx);

// Spatial batch norm. No array is optional, and no result may overwrite an argument.
bool batch_norm_inference(const Tensor& tensor, In x, In scale, In shift, In mean, In variance,
                          double epsilon, Out y);
// `inverse_deviation` is 1 / sqrt(x's biased variance + epsilon).
bool batch_norm_backward(const Tensor& tensor, In x, In dy, In scale, In mean, In inverse_deviation,
                         double epsilon, Out dx, Out d_scale, Out d_shift);

}  // namespace sampan::cuda::dnn

#pragma once

// All calls of cuDNN, in its own terms. nvidia/ makes them, and emulator/ imitates them. Each
// returns false, having written nothing, if cuDNN does not support the case.

#include <array>
#include <compare>

#include "sampan/backend/cuda/view.h"
#include "sampan/backend/device.h"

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
  GpuPrecision precision = GpuPrecision::kFloat32;  // with kBfloat16, all three arrays are halves

  auto operator<=>(const Convolution&) const = default;
};

bool convolution_forward(const Convolution& convolution, Numbers x, Numbers filters, Results y);
bool convolution_backward_data(const Convolution& convolution, Numbers filters, Numbers dy,
                               Results dx);
bool convolution_backward_filter(const Convolution& convolution, Numbers x, Numbers dy,
                                 Results d_filters);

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

}  // namespace sampan::cuda::dnn

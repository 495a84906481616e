// The emulator's cuDNN. It knows only what the descriptors say, and checks what cuDNN checks.

#include "sampan/backend/cuda/dnn.h"

#include <algorithm>
#include <vector>

#include "sampan/backend/cuda/driver.h"
#include "sampan/backend/cuda/emulator/numbers.h"
#include "sampan/base/error.h"

namespace sampan::cuda::dnn {
namespace {

Index pixels_of(const Tensor& tensor) {
  Index pixels = tensor.sizes[0];
  for (int i = 2; i < tensor.rank; ++i) pixels *= tensor.sizes[i];
  return pixels;
}

// Where a pixel's first channel is.
Index offset_of(const Tensor& tensor, Index pixel) {
  Index offset = 0;
  for (int i = tensor.rank - 1; i >= 2; --i) {
    offset += pixel % tensor.sizes[i] * tensor.strides[i];
    pixel /= tensor.sizes[i];
  }
  return offset + (pixel * tensor.strides[0]);
}

void check(const Tensor& tensor) {
  expect(tensor.rank == 4 || tensor.rank == 5, "cuDNN's tensors have 4 or 5 axes");
  for (int i = 0; i < tensor.rank; ++i) {
    expect(tensor.sizes[i] > 0 && tensor.strides[i] > 0, "cuDNN's sizes and strides are positive");
  }
}

void check(const Tensor& x, const Tensor& y, const Slide& slide) {
  check(x);
  check(y);
  expect(x.rank == y.rank && x.sizes[0] == y.sizes[0], "cuDNN's tensors hold the same images");
  for (int i = 0; i < x.rank - 2; ++i) {
    const int room =
        x.sizes[2 + i] + (2 * slide.padding[i]) - ((slide.size[i] - 1) * slide.dilation[i]) - 1;
    expect(slide.padding[i] >= 0 && room >= 0 && y.sizes[2 + i] == 1 + (room / slide.stride[i]),
           "cuDNN's result has the size that its window gives");
  }
}

// For each kernel element of the window at a pixel of y, where x's pixel is; -1 in the padding.
std::vector<Index> inputs_at(const Tensor& x, const Tensor& y, const Slide& slide, Index pixel) {
  std::vector<Index> elements{0};
  for (int i = x.rank - 3; i >= 0; --i) {
    const Index first = (pixel % y.sizes[2 + i] * slide.stride[i]) - slide.padding[i];
    pixel /= y.sizes[2 + i];
    std::vector<Index> wider;
    for (Index k = 0; k < slide.size[i]; ++k) {
      const Index input = first + (k * slide.dilation[i]);
      const bool inside = input >= 0 && input < x.sizes[2 + i];
      for (const Index element : elements)
        wider.push_back(inside && element >= 0 ? element + (input * x.strides[2 + i]) : -1);
    }
    elements = std::move(wider);
  }
  for (Index& element : elements) element = element < 0 ? -1 : element + (pixel * x.strides[0]);
  return elements;
}

// Calls each(offset, channel) for every item.
template <class Each>
void for_each_item(const Tensor& tensor, const Each& each) {
  for (Index pixel = 0; pixel < pixels_of(tensor); ++pixel) {
    const Index first = offset_of(tensor, pixel);
    for (Index c = 0; c < tensor.sizes[1]; ++c) each(first + (c * tensor.strides[1]), c);
  }
}

void clear(const Tensor& tensor, Out items) {
  for_each_item(tensor, [&](Index at, Index /*channel*/) { items[at] = 0; });
}

constexpr int kX = 0, kFilters = 1, kY = 2;

// Queues the sums that give one of a convolution's three arrays from the other two.
bool convolve(const Convolution& c, const std::array<Numbers, 3>& given, int wanted, Results out) {
  check(c.x, c.y, c.slide);
  expect(c.x.sizes[1] % c.groups == 0 && c.y.sizes[1] % c.groups == 0, "groups share the channels");
  // cuDNN may refuse any case. Refusing one kind here keeps the callers' other path tested.
  if (c.x.rank == 5 && c.groups > 1) return false;
  driver::enqueue([=] {
    const Index channels = c.x.sizes[1] / c.groups;
    std::array<Index, 3> sizes{pixels_of(c.x) * c.x.sizes[1], channels * c.y.sizes[1],
                               pixels_of(c.y) * c.y.sizes[1]};
    for (int i = 0; i < c.x.rank - 2; ++i) sizes[kFilters] *= c.slide.size[i];
    std::array<std::vector<Real>, 3> arrays;
    for (const int k : {kX, kFilters, kY}) {
      arrays[k].resize(sizes[k]);
      for (Index i = 0; i < sizes[k] && k != wanted; ++i)
        arrays[k][i] = factor_at(given[k], i, c.precision);
    }
    const int left = (wanted + 1) % 3;
    const int right = (wanted + 2) % 3;
    const Index x_step = c.x.strides[1];
    for (Index pixel = 0; pixel < pixels_of(c.y); ++pixel) {
      const std::vector<Index> elements = inputs_at(c.x, c.y, c.slide, pixel);
      Index weight = 0;
      for (Index f = 0; f < c.y.sizes[1]; ++f) {
        const Index first = f / (c.y.sizes[1] / c.groups) * channels;
        const Index result = offset_of(c.y, pixel) + (f * c.y.strides[1]);
        for (const Index element : elements) {
          for (Index i = 0; i < channels && element >= 0; ++i) {
            const std::array<Index, 3> at{element + ((first + i) * x_step), weight + i, result};
            arrays[wanted][at[wanted]] += arrays[left][at[left]] * arrays[right][at[right]];
          }
          weight += channels;
        }
      }
    }
    for (Index i = 0; i < sizes[wanted]; ++i) store(out, i, arrays[wanted][i], c.precision);
  });
  return true;
}

// Queues start(), and then each(x's offsets under the window, y's offset, an average's divisor).
template <class Start, class Each>
bool pool(const Pooling& p, Start start, Each each) {
  check(p.x, p.y, p.slide);
  for (int i = 0; i < p.x.rank - 2; ++i) {
    expect(p.slide.padding[i] < p.slide.size[i], "cuDNN's pooling windows are never empty");
  }
  driver::enqueue([=] {
    start();
    for (Index pixel = 0; pixel < pixels_of(p.y); ++pixel) {
      std::vector<Index> inputs = inputs_at(p.x, p.y, p.slide, pixel);
      const std::size_t kernel_size = inputs.size();
      std::erase(inputs, -1);
      const auto divisor =
          static_cast<Real>(p.mode == PoolMode::kAverageWithPadding ? kernel_size : inputs.size());
      for (Index c = 0; c < p.y.sizes[1]; ++c) {
        each(inputs, offset_of(p.y, pixel) + (c * p.y.strides[1]), divisor);
        for (Index& input : inputs) input += p.x.strides[1];
      }
    }
  });
  return true;
}

}  // namespace

bool convolution_forward(const Convolution& convolution, Numbers x, Numbers filters, Results y) {
  return convolve(convolution, {x, filters, {}}, kY, y);
}

bool convolution_backward_data(const Convolution& convolution, Numbers filters, Numbers dy,
                               Results dx) {
  return convolve(convolution, {Numbers(), filters, dy}, kX, dx);
}

bool convolution_backward_filter(const Convolution& convolution, Numbers x, Numbers dy,
                                 Results d_filters) {
  return convolve(convolution, {x, {}, dy}, kFilters, d_filters);
}

bool pooling_forward(const Pooling& pooling, In x, Out y) {
  return pool(
      pooling, [] {},
      [=](const std::vector<Index>& inputs, Index result, Real divisor) {
        Real sum = 0;
        Real best = x[inputs[0]];
        for (const Index input : inputs) {
          sum += x[input];
          if (scalar::beats(x[input], best)) best = x[input];
        }
        y[result] = pooling.mode == PoolMode::kMax ? best : sum / divisor;
      });
}

bool pooling_backward(const Pooling& pooling, In dy, Out dx) {
  expect(pooling.mode != PoolMode::kMax, "cuDNN is not asked for a maximum's gradient");
  return pool(
      pooling, [=] { clear(pooling.x, dx); },
      [=](const std::vector<Index>& inputs, Index result, Real divisor) {
        for (const Index input : inputs) dx[input] += dy[result] / divisor;
      });
}

}  // namespace sampan::cuda::dnn

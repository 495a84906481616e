// cuDNN does the work. The direct sums here serve the shapes that it refuses.

#include "sampan/backend/cuda/kernels/narrow.h"
#include "sampan/backend/cuda/kernels/reduce.h"
#include "sampan/backend/cuda/kernels/tables.h"
#include "sampan/backend/cuda/kernels/windows.h"

namespace sampan::cuda {
namespace {

// The indices of the direct sums. Pixels are counted through the whole batch.
struct Direct {
  explicit Direct(const ConvolutionShape& shape)
      : window(shape.window),
        input_size(volume(window, &WindowAxis::input_size)),
        output_size(volume(window, &WindowAxis::output_size)),
        kernel_size(volume(window, &WindowAxis::kernel_size)),
        channels(shape.channels),
        filters(shape.filters),
        group_channels(channels / shape.groups),
        group_filters(filters / shape.groups) {}

  // The pixel of x that a kernel element reads for a pixel of y, or -1.
  constexpr Index read_by(Index pixel, Index element) const {
    Point point = point_of(pixel, window, &WindowAxis::output_size);
    const Point offset = point_of(element, window, &WindowAxis::kernel_size);
    for (int i = 0; i < 3; ++i) {
      point[i] =
          (point[i] * window[i].stride) - window[i].padding + (offset[i] * window[i].dilation);
      if (point[i] < 0 || point[i] >= window[i].input_size) return -1;
    }
    return (pixel / output_size * input_size) + number_of(point, window, &WindowAxis::input_size);
  }

  // The pixel of y for which a kernel element reads a pixel of x, or -1.
  constexpr Index reader_of(Index pixel, Index element) const {
    Point point = point_of(pixel, window, &WindowAxis::input_size);
    const Point offset = point_of(element, window, &WindowAxis::kernel_size);
    for (int i = 0; i < 3; ++i) {
      const Index reach = point[i] + window[i].padding - (offset[i] * window[i].dilation);
      point[i] = reach / window[i].stride;
      if (reach < 0 || reach % window[i].stride != 0 || point[i] >= window[i].output_size)
        return -1;
    }
    return (pixel / input_size * output_size) + number_of(point, window, &WindowAxis::output_size);
  }

  constexpr Index weight(Index filter, Index channel_in_group, Index element) const {
    return (((filter * group_channels) + channel_in_group) * kernel_size) + element;
  }

  Index weights() const { return filters * group_channels * kernel_size; }
  Index x_items(const ConvolutionShape& shape) const {
    return shape.samples * input_size * channels;
  }
  Index y_items(const ConvolutionShape& shape) const {
    return shape.samples * output_size * filters;
  }

  Window window;
  Index input_size;
  Index output_size;
  Index kernel_size;
  Index channels;
  Index filters;
  Index group_channels;
  Index group_filters;
};

std::optional<dnn::Convolution> for_dnn(const ConvolutionShape& shape) {
  const auto geometry = describe(shape.window, shape.samples, shape.channels, shape.filters);
  if (!geometry) return {};
  return dnn::Convolution{geometry->x, geometry->y, geometry->slide, static_cast<int>(shape.groups),
                          thread_settings().precision};
}

In in_dnn_order(Filters filters) {
  return filters.channels_last != nullptr ? filters.channels_last : filters.weights;
}

using Items = std::pair<In, Index>;

// False if cuDNN refuses the shape.
bool by_dnn(decltype(dnn::convolution_forward)* pass, const ConvolutionShape& shape, Items first,
            Items second, Out result, Index count) {
  const auto plan = for_dnn(shape);
  if (!plan) return false;
  const Factor left(plan->precision, first.first, first.second);
  const Factor right(plan->precision, second.first, second.second);
  if (plan->precision != GpuPrecision::kBfloat16)
    return pass(*plan, left.numbers(), right.numbers(), result);
  const Scratch<std::uint16_t> scratch(count);
  const Halves halves = scratch.view();
  if (!pass(*plan, left.numbers(), right.numbers(), halves)) return false;
  launch(count, [=] SAMPAN_SHARED(Index i) { result[i] = scalar::from_bfloat16(halves[i]); });
  return true;
}

void convolve(const ConvolutionShape& shape, In x, Filters filters, Epilogue epilogue, Out y) {
  const In weights = filters.weights;
  const Direct d(shape);
  const Index pixels = shape.samples * d.output_size;
  if (!by_dnn(dnn::convolution_forward, shape, {x, d.x_items(shape)},
              {in_dnn_order(filters), d.weights()}, y, d.y_items(shape))) {
    launch(pixels, d.filters, [=] SAMPAN_SHARED(Index pixel, Index f) {
      const Index first = f / d.group_filters * d.group_channels;
      Real sum = 0;
      for (Index element = 0; element < d.kernel_size; ++element) {
        const Index read = d.read_by(pixel, element);
        for (Index c = 0; c < d.group_channels && read >= 0; ++c) {
          sum += x[(read * d.channels) + first + c] * weights[d.weight(f, c, element)];
        }
      }
      y[(pixel * d.filters) + f] = sum;
    });
  }
  finish_rows(y, pixels, d.filters, epilogue.bias, epilogue.relu);
}

void convolve_transposed(const ConvolutionShape& shape, In y, Filters filters, Epilogue epilogue,
                         Out x) {
  const In weights = filters.weights;
  const Direct d(shape);
  const Index pixels = shape.samples * d.input_size;
  if (!by_dnn(dnn::convolution_backward_data, shape, {in_dnn_order(filters), d.weights()},
              {y, d.y_items(shape)}, x, d.x_items(shape))) {
    launch(pixels, d.channels, [=] SAMPAN_SHARED(Index pixel, Index c) {
      const Index first = c / d.group_channels * d.group_filters;
      Real sum = 0;
      for (Index element = 0; element < d.kernel_size; ++element) {
        const Index reader = d.reader_of(pixel, element);
        for (Index f = first; f < first + d.group_filters && reader >= 0; ++f) {
          sum += y[(reader * d.filters) + f] * weights[d.weight(f, c % d.group_channels, element)];
        }
      }
      x[(pixel * d.channels) + c] = sum;
    });
  }
  finish_rows(x, pixels, d.channels, epilogue.bias, epilogue.relu);
}

void filter_gradient(const ConvolutionShape& shape, In x, In dy, Out d_weights) {
  const Direct d(shape);
  const Index count = d.weights();
  std::optional<Scratch<Real>> channels_last;
  const Out found = shape.has_one_order() ? d_weights : channels_last.emplace(count).view();
  if (by_dnn(dnn::convolution_backward_filter, shape, {x, d.x_items(shape)}, {dy, d.y_items(shape)},
             found, count)) {
    if (channels_last) transpose_each(found, d.filters, d.kernel_size, d.group_channels, d_weights);
    return;
  }
  reduce<Sum>(
      {1, shape.samples * d.output_size}, count,
      [=] SAMPAN_SHARED(Index, Index pixel, Index at) {
        const Index read = d.read_by(pixel, at % d.kernel_size);
        if (read < 0) return Sum{};
        const Index f = at / d.kernel_size / d.group_channels;
        const Index c =
            (f / d.group_filters * d.group_channels) + (at / d.kernel_size % d.group_channels);
        return Sum{x[(read * d.channels) + c] * dy[(pixel * d.filters) + f]};
      },
      [=] SAMPAN_SHARED(Index, Index at, Sum sum) {
        d_weights[at] = static_cast<Real>(sum.value);
      });
}

}  // namespace

void add_convolution_kernels(Tables& tables) {
  tables.convolution = {Entry<convolve>(), Entry<convolve_transposed>(), Entry<filter_gradient>()};
}

}  // namespace sampan::cuda

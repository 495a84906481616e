#include <algorithm>
#include <numeric>

#include "sampan/backend/convolution.h"
#include "sampan/backend/cpu/convolution/packed_filters.h"
#include "sampan/backend/cpu/convolution/sweep.h"
#include "sampan/backend/cpu/convolution/winograd.h"
#include "sampan/backend/parallel.h"
#include "sampan/base/thread_pool.h"

namespace sampan::cpu {
namespace {

// A box reads about this many numbers, which stay in the second-level cache.
constexpr Index kBoxItems = (Index{128} << 10) / sizeof(Real);
// Fewer positions than this would not pay for fetching the filters.
constexpr Index kSmallestBox = 48;
constexpr Index kLargestBox = 1024;

bool is_depthwise(const ConvolutionShape& shape) {
  return shape.groups > 1 && shape.groups == shape.channels && shape.groups == shape.filters;
}

bool is_pointwise(const ConvolutionShape& shape) {
  return shape.groups == 1 &&
         std::all_of(shape.window.begin(), shape.window.end(), [](const WindowAxis& axis) {
           return axis.kernel_size == 1 && axis.stride == 1 && axis.padding == 0;
         });
}

Index pixel_count(const ConvolutionShape& shape) {
  return shape.samples * volume(shape.window, &WindowAxis::output_size);
}

std::vector<Index> whole_kernel(const ConvolutionShape& shape) {
  std::vector<Index> elements(kernel_volume(shape));
  std::iota(elements.begin(), elements.end(), 0);
  return elements;
}

Sweep sweep_over_samples(Index samples, Index source_channels, Index target_channels) {
  Sweep sweep{.source_channels = source_channels, .target_channels = target_channels};
  sweep.axes[0] = {.output_size = samples, .source_size = samples, .target_size = samples};
  return sweep;
}

Sweep forward_sweep(const ConvolutionShape& shape) {
  Sweep sweep = sweep_over_samples(shape.samples, shape.channels, shape.filters);
  for (int i = 0; i < 3; ++i) {
    const WindowAxis& axis = shape.window[i];
    sweep.axes[i + 1] = {.output_size = axis.output_size,
                         .source_size = axis.input_size,
                         .first = -axis.padding,
                         .step = axis.stride,
                         .kernel_size = axis.kernel_size,
                         .dilation = axis.dilation,
                         .target_size = axis.output_size};
  }
  return sweep;
}

// The input pixels phase, phase + stride, ... of x all meet the same kernel elements, so the
// adjoint map onto them is an ordinary convolution of y. Adds this axis of those kernel elements to
// `elements`.
SweepAxis phase_of(const WindowAxis& axis, Index phase, std::vector<Index>& elements) {
  std::vector<Index> own;  // falling, so that the pixels of y rise
  for (Index k = axis.kernel_size - 1; k >= 0; --k) {
    if ((phase + axis.padding - (k * axis.dilation)) % axis.stride == 0) own.push_back(k);
  }
  std::vector<Index> finer;
  for (const Index element : elements) {
    for (const Index k : own) finer.push_back((element * axis.kernel_size) + k);
  }
  elements = std::move(finer);
  return {
      .output_size = divide_up(axis.input_size - phase, axis.stride),
      .source_size = axis.output_size,
      .first = own.empty() ? 0 : (phase + axis.padding - (own[0] * axis.dilation)) / axis.stride,
      .kernel_size = std::ssize(own),
      .dilation = axis.dilation / std::gcd(axis.dilation, axis.stride),
      .target_size = axis.input_size,
      .target_first = phase,
      .target_step = axis.stride};
}

// `shares` is the number of ways in which threads can share each box.
Boxes cut(const Sweep& sweep, Index shares) {
  Index fitting = kBoxItems / sweep.source_channels;
  for (const SweepAxis& axis : sweep.axes) fitting /= axis.step;
  const Index fair = divide_up(sweep.positions(), divide_up(thread_count(), shares));
  return {sweep, std::clamp(std::min(fitting, fair), kSmallestBox, kLargestBox)};
}

SmallDepthwise small_depthwise_job(const Sweep& sweep, const Real* source) {
  const auto axis = [&](int i) {
    const SweepAxis& along = sweep.axes[i];
    return SmallDepthwise::Axis{along.source_size, along.output_size, along.first, along.step};
  };
  return {axis(2), axis(3), sweep.source_channels, source};
}

void run_depthwise(const CpuBackend& backend, const Sweep& sweep, const Real* source,
                   const Real* filters, Epilogue epilogue, Real* target) {
  const Index channels = sweep.source_channels;
  if (backend.micro.convolution->small_depthwise != nullptr && sweep.is_three_by_three()) {
    SmallDepthwise job = small_depthwise_job(sweep, source);
    job.filters = filters;
    job.bias = epilogue.bias;
    job.relu = epilogue.relu;
    job.target = target;
    parallel_pieces(sweep.positions() / job.width.output_size, 4 * job.width.output_size * channels,
                    [&](Range lines) { backend.micro.convolution->small_depthwise(job, lines); });
    return;
  }
  const Boxes boxes = cut(sweep, 1);
  parallel_ranges(boxes.count(),
                  boxes.largest() * channels * (2 + (std::ssize(boxes.elements()) / 2)),
                  [&](Range part) {
                    BoxReader reader(backend, boxes, source);
                    for (Index box = part.begin; box < part.end; ++box) {
                      reader.load(box);
                      backend.micro.convolution->depthwise(
                          {reader.image(), reader.positions(), boxes.elements()}, channels, filters,
                          epilogue.bias, {target, reader.targets(), epilogue.relu});
                    }
                  });
}

void run_matmuls(const CpuBackend& backend, const Sweep& sweep, Index groups, const Real* source,
                 const Real* filters, Epilogue epilogue, Real* target) {
  const GroupPanels panels(backend, groups, sweep.target_channels / groups);
  const Boxes boxes = cut(sweep, panels.count());
  const Index channels = sweep.source_channels / groups;
  const Array<Index> items(checked_product(channels, std::ssize(boxes.elements())));
  for (Index c = 0, i = 0; c < channels; ++c) {
    for (const Index element : boxes.elements()) items[i++] = element + c;
  }
  const Index packed_size = backend.micro.matmul->packed_size(items.size(), panels.columns);
  const Index shares = std::min(panels.count(), divide_up(8 * thread_count(), boxes.count()));
  const Index cost =
      boxes.largest() * sweep.target_channels / shares * (1 + (items.size() / kFusedPerNumber));
  parallel_ranges(boxes.count() * shares, cost, [&](Range part) {
    BoxReader reader(backend, boxes, source);
    for (Index i = part.begin; i < part.end; ++i) {
      reader.load(i / shares);
      panels.visit(panels.share(i % shares, shares), [&](Index group, Range own) {
        const Index column = group * panels.columns;
        backend.micro.convolution->multiply(
            {.a = {reader.image() + (group * channels),
                   reader.positions(),
                   {items.begin(), items.end()}},
             .packed = filters + (group * packed_size),
             .columns = panels.columns,
             .panels = own,
             .bias = epilogue.bias != nullptr ? epilogue.bias + column : nullptr,
             .out = {target + column, reader.targets(), epilogue.relu}});
      });
    }
  });
}

void run_direct(const CpuBackend& backend, const ConvolutionShape& shape, const Sweep& sweep,
                FilterForm form, const std::vector<Index>& elements, const Real* source,
                Filters filters, Epilogue epilogue, Real* target) {
  if (is_depthwise(shape)) form = FilterForm::kDepthwise;
  const Array<Real> packed =
      elements.empty() ? Array<Real>() : packed_filters(backend, shape, filters, form, elements);
  if (form == FilterForm::kDepthwise) {
    run_depthwise(backend, sweep, source, packed.data(), epilogue, target);
  } else {
    run_matmuls(backend, sweep, shape.groups, source, packed.data(), epilogue, target);
  }
}

void run_pointwise(const CpuBackend& backend, const ConvolutionShape& shape, FilterForm form,
                   const Real* source, Filters filters, Epilogue epilogue, Real* target) {
  const Array<Real> packed = packed_filters(backend, shape, filters, form, {0});
  const Index inner = form == FilterForm::kForward ? shape.channels : shape.filters;
  const Index columns = form == FilterForm::kForward ? shape.filters : shape.channels;
  backend.matmul->multiply({.rows = pixel_count(shape),
                            .inner = inner,
                            .columns = columns,
                            .a = {source, inner},
                            .packed = packed.data(),
                            .bias = epilogue.bias,
                            .out = {target, columns},
                            .relu = epilogue.relu});
}

// Sets `sums`, which is [kernel size][channels].
void depthwise_sums(const CpuBackend& backend, const ConvolutionShape& shape, const Real* x,
                    const Real* dy, const Array<Real>& sums) {
  const Sweep sweep = forward_sweep(shape);
  if (backend.micro.convolution->small_depthwise_gradient != nullptr && sweep.is_three_by_three()) {
    const SmallDepthwise job = small_depthwise_job(sweep, x);
    sum_over_rows(backend, sweep.positions() / job.width.output_size,
                  job.width.output_size * sums.size() / 2, {sums.begin(), sums.end()},
                  [&](Range lines, Real* out) {
                    std::fill_n(out, sums.size(), 0);
                    backend.micro.convolution->small_depthwise_gradient(job, lines, dy, out);
                  });
    return;
  }
  const Boxes boxes = cut(sweep, 1);
  sum_over_rows(backend, boxes.count(), boxes.largest() * sums.size() / 2,
                {sums.begin(), sums.end()}, [&](Range part, Real* out) {
                  std::fill_n(out, sums.size(), 0);
                  BoxReader reader(backend, boxes, x);
                  for (Index box = part.begin; box < part.end; ++box) {
                    reader.load(box);
                    backend.micro.convolution->depthwise_gradient(
                        {reader.image(), reader.positions(), boxes.elements()}, shape.channels,
                        dy + reader.targets()[0], out);
                  }
                });
}

// Sets `sums`, which is [groups][channels of a group][kernel size][filters of a group].
void matmul_sums(const CpuBackend& backend, const ConvolutionShape& shape, const Real* x,
                 const Real* dy, const Array<Real>& sums) {
  const GroupPanels panels(backend, shape.groups, shape.filters / shape.groups);
  const Index channels = shape.channels / shape.groups;
  const Index kernel_size = kernel_volume(shape);
  const Index rows = channels * kernel_size;
  // Threads that share the boxes each need sums of their own, which pays only for small filters.
  const bool by_panels =
      panels.count() >= thread_count() && pixel_count(shape) < thread_count() * rows;
  const Boxes boxes = cut(forward_sweep(shape), by_panels ? panels.count() : 1);
  // Kernel elements first, so that a tile's rows share their cache lines.
  const Array<Index> items(rows);
  const Array<Index> places(rows);
  for (Index element = 0, i = 0; element < kernel_size; ++element) {
    for (Index c = 0; c < channels; ++c, ++i) {
      items[i] = boxes.elements()[element] + c;
      places[i] = ((c * kernel_size) + element) * panels.columns;
    }
  }
  const auto add_up = [&](Range part, Range share, Real* out) {
    BoxReader reader(backend, boxes, x);
    const Array<Real> packed(backend.micro.matmul->packed_size(boxes.largest(), panels.columns));
    for (Index box = part.begin; box < part.end; ++box) {
      reader.load(box);
      panels.visit(share, [&](Index group, Range own) {
        backend.micro.matmul->pack(
            {dy + reader.targets()[0] + (group * panels.columns), shape.filters}, false,
            std::ssize(reader.positions()), panels.columns, own, packed.data());
        backend.micro.convolution->multiply(
            {.a = {reader.image() + (group * channels),
                   {items.begin(), items.end()},
                   reader.positions()},
             .packed = packed.data(),
             .columns = panels.columns,
             .panels = own,
             .out = {out + (group * rows * panels.columns), places.data()},
             .accumulate = box > part.begin});
      });
    }
  };
  const Index box_cost = boxes.largest() * divide_up(sums.size(), kFusedPerNumber);
  if (by_panels) {
    parallel_ranges(panels.count(), boxes.count() * box_cost / panels.count(),
                    [&](Range share) { add_up({0, boxes.count()}, share, sums.data()); });
  } else {
    sum_over_rows(backend, boxes.count(), box_cost, {sums.begin(), sums.end()},
                  [&](Range part, Real* out) { add_up(part, {0, panels.count()}, out); });
  }
}

void convolve(const CpuBackend& backend, const ConvolutionShape& shape, const Real* x,
              Filters filters, Epilogue epilogue, Real* y) {
  if (shape.samples == 0) return;
  if (is_pointwise(shape)) {
    run_pointwise(backend, shape, FilterForm::kForward, x, filters, epilogue, y);
  } else if (winograd::suits(backend, shape)) {
    winograd::convolve(backend, shape, /*transposed=*/false, x, filters, epilogue, y);
  } else {
    run_direct(backend, shape, forward_sweep(shape), FilterForm::kForward, whole_kernel(shape), x,
               filters, epilogue, y);
  }
}

void convolve_transposed(const CpuBackend& backend, const ConvolutionShape& shape, const Real* y,
                         Filters filters, Epilogue epilogue, Real* x) {
  if (shape.samples == 0) return;
  if (is_pointwise(shape)) {
    run_pointwise(backend, shape, FilterForm::kTransposed, y, filters, epilogue, x);
    return;
  }
  if (winograd::suits(backend, shape)) {
    winograd::convolve(backend, shape, /*transposed=*/true, y, filters, epilogue, x);
    return;
  }
  const auto phases = [&](Index i) {
    return std::min(shape.window[i].stride, shape.window[i].input_size);
  };
  Sweep sweep = sweep_over_samples(shape.samples, shape.filters, shape.channels);
  for (Index number = 0; number < phases(0) * phases(1) * phases(2); ++number) {
    std::vector<Index> elements{0};
    for (Index rest = number, i = 0; i < 3; rest /= phases(i++)) {
      sweep.axes[i + 1] = phase_of(shape.window[i], rest % phases(i), elements);
    }
    run_direct(backend, shape, sweep, FilterForm::kTransposed, elements, y, filters, epilogue, x);
  }
}

void filter_gradient(const CpuBackend& backend, const ConvolutionShape& shape, const Real* x,
                     const Real* dy, Real* d_weights) {
  const Index inner = shape.channels / shape.groups * kernel_volume(shape);
  if (shape.samples == 0) {
    std::fill_n(d_weights, shape.filters * inner, 0);
    return;
  }
  if (is_pointwise(shape)) {
    backend.matmul->multiply_transposed({.rows = shape.filters,
                                         .columns = shape.channels,
                                         .inner = pixel_count(shape),
                                         .a = {dy, shape.filters},
                                         .b = {x, shape.channels},
                                         .out = {d_weights, shape.channels}});
    return;
  }
  if (winograd::suits(backend, shape)) {
    winograd::filter_gradient(backend, shape, x, dy, d_weights);
    return;
  }
  const Array<Real> sums(shape.filters * inner);
  (is_depthwise(shape) ? depthwise_sums : matmul_sums)(backend, shape, x, dy, sums);
  const Index columns = is_depthwise(shape) ? shape.filters : shape.filters / shape.groups;
  parallel_ranges(inner, 2 * shape.filters, [&](Range part) {
    for (Index first = 0; first < sums.size(); first += inner * columns) {
      backend.micro.matmul->transpose({sums.data() + first + (part.begin * columns), columns},
                                      part.size(), columns,
                                      {d_weights + first + part.begin, inner});
    }
  });
}

}  // namespace

const ConvolutionKernels* convolution_kernels(Isa isa) {
  return bind_kernels<ConvolutionKernels, convolve, convolve_transposed, filter_gradient>(isa);
}

}  // namespace sampan::cpu

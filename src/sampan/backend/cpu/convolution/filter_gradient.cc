#include "sampan/backend/cpu/convolution/filter_gradient.h"

#include <algorithm>

#include "sampan/backend/cpu/convolution/geometry.h"
#include "sampan/backend/cpu/convolution/packed_filters.h"
#include "sampan/backend/cpu/convolution/winograd.h"
#include "sampan/backend/parallel.h"
#include "sampan/backend/rows.h"
#include "sampan/base/thread_pool.h"

namespace sampan::cpu {
namespace {

Index weight_count(const ConvolutionShape& shape) {
  return shape.filters * (shape.channels / shape.groups) * kernel_volume(shape);
}

// Sums that are [kernel size][channels], over lines or boxes.
class DepthwiseSums {
 public:
  DepthwiseSums(const CpuBackend& backend, const ConvolutionShape& shape, Index threads)
      : backend_(backend),
        sweep_(forward_sweep(shape)),
        boxes_(cut(sweep_, threads)),
        size_(weight_count(shape)),
        by_lines_(backend.micro.convolution->small_depthwise_gradient != nullptr &&
                  sweep_.is_three_by_three()) {}

  Index count() const { return by_lines_ ? sweep_.positions() / line() : boxes_.count(); }
  Index cost() const { return (by_lines_ ? line() : boxes_.largest()) * size_ / 2; }

  void add_up(Range part, const Real* x, const Real* dy, bool accumulate, Real* sums) const {
    const ConvolutionMicrokernels& micro = *backend_.micro.convolution;
    if (!accumulate) std::fill_n(sums, size_, 0);
    if (by_lines_) {
      micro.small_depthwise_gradient(small_depthwise_job(sweep_, x), part, dy, sums);
      return;
    }
    BoxReader reader(backend_, boxes_, x);
    for (Index box = part.begin; box < part.end; ++box) {
      reader.load(box);
      micro.depthwise_gradient({reader.image(), reader.positions(), boxes_.elements()},
                               sweep_.source_channels, dy + reader.targets()[0], sums);
    }
  }

 private:
  Index line() const { return sweep_.axes.back().output_size; }

  const CpuBackend& backend_;
  Sweep sweep_;
  Boxes boxes_;
  Index size_;
  bool by_lines_;
};

// Sums that are [groups][channels of a group][kernel size][filters of a group], over boxes.
class PatchSums {
 public:
  PatchSums(const CpuBackend& backend, const ConvolutionShape& shape, Index threads)
      : backend_(backend),
        shape_(shape),
        panels_(backend, shape.groups, shape.filters / shape.groups),
        channels_(shape.channels / shape.groups),
        rows_(channels_ * kernel_volume(shape)),
        // Threads that share the boxes each need sums of their own, which pays only for small
        // filters.
        by_panels_(panels_.count() >= threads && pixel_count(shape) < threads * rows_),
        boxes_(cut(forward_sweep(shape), by_panels_ ? 1 : threads)),
        items_(rows_),
        places_(rows_) {
    const Index kernel_size = kernel_volume(shape);
    // Kernel elements first, so that a tile's rows share their cache lines.
    for (Index element = 0, i = 0; element < kernel_size; ++element) {
      for (Index c = 0; c < channels_; ++c, ++i) {
        items_[i] = boxes_.elements()[element] + c;
        places_[i] = ((c * kernel_size) + element) * panels_.columns;
      }
    }
  }

  void add_up_alone(const Real* x, const Real* dy, bool accumulate, Real* sums) const {
    add_up({0, boxes_.count()}, {0, panels_.count()}, x, dy, accumulate, sums);
  }

  void add_up_in_parallel(const Real* x, const Real* dy, const Array<Real>& sums) const {
    const Index box_cost = boxes_.largest() * divide_up(sums.size(), kFusedPerNumber);
    if (by_panels_) {
      parallel_ranges(
          panels_.count(), boxes_.count() * box_cost / panels_.count(),
          [&](Range share) { add_up({0, boxes_.count()}, share, x, dy, false, sums.data()); });
    } else {
      sum_over_rows(
          backend_, boxes_.count(), box_cost, {sums.begin(), sums.end()},
          [&](Range part, Real* out) { add_up(part, {0, panels_.count()}, x, dy, false, out); });
    }
  }

 private:
  void add_up(Range part, Range share, const Real* x, const Real* dy, bool accumulate,
              Real* sums) const {
    const MatmulMicrokernels& matmul = *backend_.micro.matmul;
    const Index columns = panels_.columns;
    BoxReader reader(backend_, boxes_, x);
    const Array<Real> packed(matmul.packed_size(boxes_.largest(), columns));
    for (Index box = part.begin; box < part.end; ++box) {
      reader.load(box);
      panels_.visit(share, [&](Index group, Range own) {
        matmul.pack({dy + reader.targets()[0] + (group * columns), shape_.filters}, false,
                    std::ssize(reader.positions()), columns, own, packed.data());
        backend_.micro.convolution->multiply(
            {.a = {reader.image() + (group * channels_),
                   {items_.begin(), items_.end()},
                   reader.positions()},
             .packed = packed.data(),
             .columns = columns,
             .panels = own,
             .out = {sums + (group * rows_ * columns), places_.data()},
             .accumulate = accumulate || box > part.begin});
      });
    }
  }

  const CpuBackend& backend_;
  ConvolutionShape shape_;
  GroupPanels panels_;
  Index channels_;
  Index rows_;
  bool by_panels_;
  Boxes boxes_;
  Array<Index> items_;
  Array<Index> places_;
};

// Both kinds of sums have their filters last.
void put_filters_first(const CpuBackend& backend, const ConvolutionShape& shape, const Real* sums,
                       Real* d_weights) {
  const Index size = weight_count(shape);
  const Index inner = size / shape.filters;
  const Index columns = is_depthwise(shape) ? shape.filters : shape.filters / shape.groups;
  parallel_ranges(inner, 2 * shape.filters, [&](Range part) {
    for (Index first = 0; first < size; first += inner * columns) {
      backend.micro.matmul->transpose({sums + first + (part.begin * columns), columns}, part.size(),
                                      columns, {d_weights + first + part.begin, inner});
    }
  });
}

TransposedMatmul pointwise_product(const ConvolutionShape& shape, const Real* x, const Real* dy,
                                   Real* out) {
  return {.rows = shape.filters,
          .columns = shape.channels,
          .inner = pixel_count(shape),
          .a = {dy, shape.filters},
          .b = {x, shape.channels},
          .out = {out, shape.channels}};
}

class FilterGradientChunks final : public ChunkKernel {
 public:
  FilterGradientChunks(const CpuBackend& backend, const ConvolutionShape& shape, Real* d_weights)
      : backend_(backend),
        shape_(shape),
        by_winograd_(winograd::suits(backend, shape)),
        size_(by_winograd_ ? winograd::points_size(backend, shape) : weight_count(shape)),
        d_weights_(d_weights) {}

  Index scratch_size() const override {
    return by_winograd_ ? winograd::scratch_size(backend_, shape_) : 0;
  }

  void begin(Index parts) override { sums_ = Array<Real>(checked_product(parts, size_)); }

  void run(const Chunk& chunk) const override {
    ConvolutionShape shape = shape_;
    shape.samples = chunk.samples;
    const Real* const x = chunk.in[0];
    const Real* const dy = chunk.in[1];
    Real* const sums = sums_.data() + (chunk.part * size_);
    if (by_winograd_) {
      winograd::add_up_points(backend_, shape, x, dy, !chunk.first, chunk.scratch, sums);
    } else if (is_pointwise(shape)) {
      TransposedMatmul product = pointwise_product(shape, x, dy, sums);
      product.accumulate = !chunk.first;
      const auto narrow = backend_.micro.convolution->narrow_pointwise_gradient;
      if (narrow == nullptr || !narrow(product))
        backend_.micro.matmul->multiply_transposed(product);
    } else if (is_depthwise(shape)) {
      const DepthwiseSums depthwise(backend_, shape, 1);
      depthwise.add_up({0, depthwise.count()}, x, dy, !chunk.first, sums);
    } else {
      PatchSums(backend_, shape, 1).add_up_alone(x, dy, !chunk.first, sums);
    }
  }

  void finish() override {
    const Index parts = sums_.size() / size_;
    const Array<Real> total(is_pointwise(shape_) ? 0 : size_);
    Real* const out = is_pointwise(shape_) ? d_weights_ : total.data();
    parallel_ranges(size_, parts, [&](Range columns) {
      backend_.rows->column_sums({sums_.data() + columns.begin, size_}, parts, columns.size(),
                                 out + columns.begin);
    });
    if (by_winograd_) {
      winograd::points_to_filters(backend_, shape_, out, d_weights_);
    } else if (!is_pointwise(shape_)) {
      put_filters_first(backend_, shape_, out, d_weights_);
    }
  }

 private:
  const CpuBackend& backend_;
  ConvolutionShape shape_;
  bool by_winograd_;
  Index size_;  // of each part's sums
  Real* d_weights_;
  Array<Real> sums_;
};

}  // namespace

void filter_gradient(const CpuBackend& backend, const ConvolutionShape& shape, const Real* x,
                     const Real* dy, Real* d_weights) {
  if (shape.samples == 0) {
    std::fill_n(d_weights, weight_count(shape), 0);
    return;
  }
  if (is_pointwise(shape)) {
    backend.matmul->multiply_transposed(pointwise_product(shape, x, dy, d_weights));
    return;
  }
  if (winograd::suits(backend, shape)) {
    winograd::filter_gradient(backend, shape, x, dy, d_weights);
    return;
  }
  const Array<Real> sums(weight_count(shape));
  if (is_depthwise(shape)) {
    const DepthwiseSums depthwise(backend, shape, thread_count());
    sum_over_rows(backend, depthwise.count(), depthwise.cost(), {sums.begin(), sums.end()},
                  [&](Range part, Real* out) { depthwise.add_up(part, x, dy, false, out); });
  } else {
    PatchSums(backend, shape, thread_count()).add_up_in_parallel(x, dy, sums);
  }
  put_filters_first(backend, shape, sums.data(), d_weights);
}

std::unique_ptr<ChunkKernel> filter_gradient_chunks(const CpuBackend& backend,
                                                    const ConvolutionShape& shape,
                                                    Real* d_weights) {
  return std::make_unique<FilterGradientChunks>(backend, shape, d_weights);
}

}  // namespace sampan::cpu

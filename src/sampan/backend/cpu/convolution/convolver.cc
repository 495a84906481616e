#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "sampan/backend/convolution.h"
#include "sampan/backend/cpu/convolution/filter_gradient.h"
#include "sampan/backend/cpu/convolution/geometry.h"
#include "sampan/backend/cpu/convolution/packed_filters.h"
#include "sampan/backend/cpu/convolution/winograd.h"
#include "sampan/base/thread_pool.h"

namespace sampan::cpu {
namespace {

// A convolution or its transpose, with the filters packed for the method that suits it.
class Convolver final : public ChunkKernel {
 public:
  Convolver(const CpuBackend& backend, const ConvolutionShape& shape, bool transposed,
            Filters filters, Epilogue epilogue)
      : backend_(backend),
        micro_(*backend.micro.convolution),
        shape_(shape),
        transposed_(transposed),
        epilogue_(epilogue) {
    const FilterForm form = transposed ? FilterForm::kTransposed : FilterForm::kForward;
    if (is_pointwise(shape)) {
      method_ = Method::kPointwise;
      packed_ = packed_filters(backend, shape, filters, form, {0});
    } else if (winograd::suits(backend, shape)) {
      method_ = Method::kWinograd;
      packed_ = winograd::filter_points(backend, shape, transposed, filters);
    } else if (!transposed || upsamples_depthwise()) {
      method_ = transposed ? Method::kUpsampling : Method::kSweeps;
      std::vector<Index> elements(kernel_volume(shape));
      std::iota(elements.begin(), elements.end(), 0);
      add_phase(forward_sweep(shape), filters, form, elements);
    } else {
      add_transposed_phases(filters);
    }
  }

  Index scratch_size() const override {
    return method_ == Method::kWinograd ? winograd::scratch_size(backend_, shape_) : 0;
  }

  void run(const Chunk& chunk) const override {
    run({chunk.samples, chunk.in[0], chunk.out[0], 1, chunk.scratch});
  }

  void run_parallel(const Chunk& chunk) const override {
    run({chunk.samples, chunk.in[0], chunk.out[0], thread_count()});
  }

  // A pointwise convolution with more filters than pixels goes by channels, so that each thread
  // reads only its own filters. A depthwise one then keeps to those channels.
  Division divide(Index samples, Index threads, Division::By before) const override {
    const bool pointwise = method_ == Method::kPointwise;
    if (!pointwise && !is_small_depthwise()) return {};
    const WindowAxis& height = shape_.window[1];
    const Index line = transposed_ ? shape_.window[2].input_size : shape_.window[2].output_size;
    const Index lines = samples * shape_.window[0].output_size *
                        (transposed_ ? height.input_size : height.output_size);
    const Index columns = transposed_ ? shape_.channels : shape_.filters;
    const Index inner = transposed_ ? shape_.filters : shape_.channels;
    const Index cost = lines * line * columns * (pointwise ? divide_up(inner, kFusedPerNumber) : 4);
    const bool by_channels = pointwise ? lines * line < columns : before == Division::By::kChannels;
    const Index units = by_channels ? backend_.micro.matmul->panels(columns).size() : lines;
    // Finer units are left to run_parallel.
    if (8 * divide_up(units, threads) * threads > 9 * units) return {};
    return {by_channels ? Division::By::kChannels : Division::By::kLines, units,
            divide_up(cost, units), pointwise != by_channels};
  }

  void run_units(const Chunk& chunk, Division::By by, Range units) const override {
    const Job job{chunk.samples, chunk.in[0], chunk.out[0]};
    if (method_ == Method::kPointwise && by == Division::By::kChannels) {
      backend_.micro.matmul->multiply(pointwise_product(job), units);
    } else if (method_ == Method::kPointwise) {
      const Index line = shape_.window[2].output_size;
      multiply_rows(pointwise_product(job), {units.begin * line, units.end * line});
    } else if (SmallDepthwise small = small_depthwise(job); by == Division::By::kLines) {
      micro_.small_depthwise(small, units);
    } else {
      const Index width = backend_.micro.matmul->panel_width;
      small.keep_channels({units.begin * width, std::min(units.end * width, small.channels)});
      micro_.small_depthwise(small, {0, job.samples * small.height.output_size});
    }
  }

 private:
  enum class Method : char { kSweeps, kPointwise, kWinograd, kUpsampling };

  struct Phase {
    Sweep sweep;
    Array<Real> filters;
  };

  struct Job {
    Index samples = 0;
    const Real* source = nullptr;
    Real* target = nullptr;
    Index threads = 1;
    Real* scratch = nullptr;  // for one thread only

    void ranges(Index count, Index cost, FunctionRef<void(Range)> task) const {
      threads == 1 ? task({0, count}) : parallel_ranges(count, cost, task);
    }
    void pieces(Index count, Index cost, FunctionRef<void(Range)> task, Index multiple = 1) const {
      threads == 1 ? task({0, count}) : parallel_pieces(count, cost, task, multiple);
    }
  };

  bool is_small_depthwise() const {
    return method_ == Method::kSweeps && is_depthwise(shape_) &&
           micro_.small_depthwise != nullptr && phases_.size() == 1 &&
           phases_.front().sweep.is_three_by_three();
  }

  bool upsamples_depthwise() const {
    return is_depthwise(shape_) && micro_.small_depthwise_transposed != nullptr &&
           shape_.window[1].stride == 2 && shape_.window[2].stride == 2 &&
           forward_sweep(shape_).is_three_by_three();
  }

  void add_phase(const Sweep& sweep, Filters filters, FilterForm form,
                 const std::vector<Index>& elements) {
    if (is_depthwise(shape_)) form = FilterForm::kDepthwise;
    phases_.push_back({sweep, packed_filters(backend_, shape_, filters, form, elements)});
  }

  void add_transposed_phases(Filters filters) {
    const auto& [depth, height, width] = shape_.window;
    const std::array phases{phases_of(depth), phases_of(height), phases_of(width)};
    const Index count = std::ssize(phases[0]) * std::ssize(phases[1]) * std::ssize(phases[2]);
    Sweep sweep = sweep_over_samples(shape_.samples, shape_.filters, shape_.channels);
    for (Index number = 0; number < count; ++number) {
      std::vector<Index> elements{0};
      for (Index rest = number, i = 0; i < 3; rest /= std::ssize(phases[i++])) {
        const AxisPhase& phase = phases[i][rest % std::ssize(phases[i])];
        sweep.axes[i + 1] = phase.sweep;
        std::vector<Index> finer;
        for (const Index element : elements) {
          for (const Index k : phase.elements)
            finer.push_back((element * shape_.window[i].kernel_size) + k);
        }
        elements = std::move(finer);
      }
      add_phase(sweep, filters, FilterForm::kTransposed, elements);
    }
    for (int i = 0; i < 3; ++i) {
      const WindowAxis& axis = shape_.window[i];
      has_gaps_ |= std::ssize(phases[i]) < std::min(axis.stride, axis.input_size);
    }
  }

  // Gives every pixel the result of an empty sum. The phases then write over theirs.
  void fill_gaps(const Job& job) const {
    const Index channels = shape_.channels;
    const Index pixels = job.samples * volume(shape_.window, &WindowAxis::input_size);
    job.ranges(pixels, channels, [&](Range part) {
      Real* to = job.target + (part.begin * channels);
      if (epilogue_.bias == nullptr) {
        std::fill_n(to, part.size() * channels, 0);
        return;
      }
      for (Index pixel = 0; pixel < part.size(); ++pixel) {
        to = std::transform(epilogue_.bias, epilogue_.bias + channels, to,
                            [&](Real bias) { return epilogue_.relu && bias < 0 ? 0 : bias; });
      }
    });
  }

  void run(const Job& job) const {
    if (method_ == Method::kPointwise) run_pointwise(job);
    if (method_ == Method::kWinograd) {
      ConvolutionShape shape = shape_;
      shape.samples = job.samples;
      winograd::convolve(backend_, shape, transposed_, job.source, packed_.data(), epilogue_,
                         job.scratch, job.target);
    }
    if (method_ == Method::kUpsampling || is_small_depthwise()) {
      run_small_depthwise(job);
      return;
    }
    if (has_gaps_) fill_gaps(job);
    for (const Phase& phase : phases_) {
      Sweep sweep = phase.sweep;
      sweep.axes[0] = sweep_over_samples(job.samples, 0, 0).axes[0];
      if (is_depthwise(shape_)) {
        run_depthwise(job, sweep, phase.filters.data());
      } else {
        run_matmuls(job, sweep, phase.filters.data());
      }
    }
  }

  Matmul pointwise_product(const Job& job) const {
    const Index inner = transposed_ ? shape_.filters : shape_.channels;
    const Index columns = transposed_ ? shape_.channels : shape_.filters;
    return {.rows = job.samples * volume(shape_.window, &WindowAxis::output_size),
            .inner = inner,
            .columns = columns,
            .a = {job.source, inner},
            .packed = packed_.data(),
            .bias = epilogue_.bias,
            .out = {job.target, columns},
            .relu = epilogue_.relu};
  }

  void multiply_rows(Matmul product, Range rows) const {
    product.rows = rows.size();
    product.a.data += rows.begin * product.inner;
    product.out.data += rows.begin * product.columns;
    if (micro_.narrow_pointwise == nullptr || !micro_.narrow_pointwise(product)) {
      backend_.matmul->multiply_serial(product);
    }
  }

  void run_pointwise(const Job& job) const {
    // A whole number of register tiles on every instruction set.
    constexpr Index kRows = 24;
    const Matmul all = pointwise_product(job);
    if (job.threads > 1 && all.rows < std::max(all.columns, kRows * job.threads)) {
      backend_.matmul->multiply(all);
      return;
    }
    const Index cost =
        divide_up(all.inner * std::max(all.columns, kFusedPerNumber), kFusedPerNumber);
    job.pieces(all.rows, cost, [&](Range rows) { multiply_rows(all, rows); }, kRows);
  }

  SmallDepthwise small_depthwise(const Job& job) const {
    SmallDepthwise small = small_depthwise_job(phases_.front().sweep, job.source);
    small.filters = phases_.front().filters.data();
    small.bias = epilogue_.bias;
    small.relu = epilogue_.relu;
    small.target = job.target;
    return small;
  }

  void run_small_depthwise(const Job& job) const {
    const SmallDepthwise small = small_depthwise(job);
    const bool upsamples = method_ == Method::kUpsampling;
    const auto kernel = upsamples ? micro_.small_depthwise_transposed : micro_.small_depthwise;
    job.pieces(job.samples * (upsamples ? small.height.pairs() : small.height.output_size),
               4 * small.width.output_size * small.channels,
               [&](Range lines) { kernel(small, lines); });
  }

  void run_depthwise(const Job& job, const Sweep& sweep, const Real* filters) const {
    const Index channels = sweep.source_channels;
    const Boxes boxes = cut(sweep, job.threads);
    const Index cost = boxes.largest() * channels * (2 + (std::ssize(boxes.elements()) / 2));
    job.ranges(boxes.count(), cost, [&](Range part) {
      BoxReader reader(backend_, boxes, job.source);
      for (Index box = part.begin; box < part.end; ++box) {
        reader.load(box);
        micro_.depthwise({reader.image(), reader.positions(), boxes.elements()}, channels, filters,
                         epilogue_.bias, {job.target, reader.targets(), epilogue_.relu});
      }
    });
  }

  void run_matmuls(const Job& job, const Sweep& sweep, const Real* filters) const {
    const Index groups = shape_.groups;
    const GroupPanels panels(backend_, groups, sweep.target_channels / groups);
    const Boxes boxes = cut(sweep, divide_up(job.threads, panels.count()));
    const Index channels = sweep.source_channels / groups;
    const Array<Index> items(checked_product(channels, std::ssize(boxes.elements())));
    for (Index c = 0, i = 0; c < channels; ++c) {
      for (const Index element : boxes.elements()) items[i++] = element + c;
    }
    const Index packed_size = backend_.micro.matmul->packed_size(items.size(), panels.columns);
    const Index shares =
        job.threads == 1 ? 1 : std::min(panels.count(), divide_up(8 * job.threads, boxes.count()));
    const Index cost =
        boxes.largest() * sweep.target_channels / shares * (1 + (items.size() / kFusedPerNumber));
    job.ranges(boxes.count() * shares, cost, [&](Range part) {
      BoxReader reader(backend_, boxes, job.source);
      for (Index i = part.begin; i < part.end; ++i) {
        reader.load(i / shares);
        panels.visit(panels.share(i % shares, shares), [&](Index group, Range own) {
          const Index column = group * panels.columns;
          micro_.multiply({.a = {reader.image() + (group * channels),
                                 reader.positions(),
                                 {items.begin(), items.end()}},
                           .packed = filters + (group * packed_size),
                           .columns = panels.columns,
                           .panels = own,
                           .bias = epilogue_.bias != nullptr ? epilogue_.bias + column : nullptr,
                           .out = {job.target + column, reader.targets(), epilogue_.relu},
                           .kernel_size = std::ssize(boxes.elements())});
        });
      }
    });
  }

  const CpuBackend& backend_;
  const ConvolutionMicrokernels& micro_;
  ConvolutionShape shape_;
  bool transposed_;
  Epilogue epilogue_;
  Method method_ = Method::kSweeps;
  Array<Real> packed_;  // unless there are phases
  std::vector<Phase> phases_;
  bool has_gaps_ = false;  // pixels of the target that are in no phase
};

template <bool kTransposed>
void convolve(const CpuBackend& backend, const ConvolutionShape& shape, const Real* source,
              Filters filters, Epilogue epilogue, Real* target) {
  if (shape.samples == 0) return;
  Convolver(backend, shape, kTransposed, filters, epilogue)
      .run_parallel({shape.samples, &source, &target});
}

std::unique_ptr<ChunkKernel> convolve_chunks(const CpuBackend& backend,
                                             const ConvolutionShape& shape, bool transposed,
                                             Filters filters, Epilogue epilogue) {
  return std::make_unique<Convolver>(backend, shape, transposed, filters, epilogue);
}

}  // namespace

const ConvolutionKernels* convolution_kernels(Isa isa) {
  return bind_kernels<ConvolutionKernels, convolve<false>, convolve<true>, filter_gradient,
                      convolve_chunks, filter_gradient_chunks>(isa);
}

}  // namespace sampan::cpu

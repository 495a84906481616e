#include "sampan/ops/image/convolution.h"

#include "sampan/backend/device_images.h"
#include "sampan/base/thread_pool.h"
#include "sampan/ops/image/channels.h"
#include "sampan/ops/image/convolver.h"

namespace sampan::ops {
namespace {

// The inputs of all three ops. The last is the bias, or the result's gradient.
constexpr int kX = 0, kFilters = 1, kBias = 2, kDy = 2;

struct Settings {
  Sliding sliding;
  Index count = 0;
  Index groups = 1;

  bool transposed() const { return sliding.edge == Sliding::Edge::kTransposed; }
  Index weights() const {
    return count * (sliding.channels / groups) * volume(sliding.window, &WindowAxis::size);
  }
};

// Calls work(shape, first row, filters) for each run of rows that has the same filters.
void for_each_run(const Call& call, const Settings& settings,
                  FunctionRef<void(const Convolution&, Index, Filters)> work) {
  const Value& x = call.in(kX);
  const Value& filters = call.in(kFilters);
  Convolution shape{settings.sliding.placed(settings.sliding.extent(call, kX)), x.rows,
                    settings.sliding.channels, settings.count, settings.groups};
  if (settings.transposed()) std::swap(shape.channels, shape.filters);
  const bool present = call.node->op->reads_data(kFilters);
  if (!filters.structure) {
    work(shape, 0, {present ? filters.row(0) : nullptr, filters.packs.get()});
    return;
  }
  shape.samples = 1;
  parallel_ranges(x.rows, x.width + filters.width, [&](Range rows) {
    for (Index r = rows.begin; r < rows.end; ++r)
      work(shape, r, {present ? filters.row(r) : nullptr});
  });
}

ConvolutionShape for_gpu(const Convolution& shape) {
  return {shape.window, shape.samples, shape.channels, shape.filters, shape.groups};
}

// The convolution, or its adjoint.
void slide_filters(const Call& call, bool adjoint, const Convolution& shape, const Real* in,
                   Filters filters, Finish finish, Real* out) {
  if (const GpuModule* gpu = call.gpu()) {
    const auto product = adjoint ? gpu->images->convolve_transposed : gpu->images->convolve;
    product(for_gpu(shape), in, filters.weights, finish.bias, finish.relu, out);
  } else {
    (adjoint ? convolve_transposed : convolve)(call.backend(), shape, in, filters, finish, out);
  }
}

class ImageGradientOp final : public Op {
 public:
  explicit ImageGradientOp(const Settings& settings)
      : Op("convolution_image_gradient", {.shape_only = input_bit(kX)}), settings_(settings) {}

  void compute(Call& call) const override {
    call.out() = call.in(kX).dense_like();
    call.allocate();

    for_each_run(call, settings_, [&](const Convolution& shape, Index row, Filters filters) {
      slide_filters(call, !settings_.transposed(), shape, call.in(kDy).row(row), filters, {},
                    call.out().row(row));
    });
  }

  bool runs_on_gpu() const override { return true; }

 private:
  Settings settings_;
};

class FilterGradientOp final : public Op {
 public:
  explicit FilterGradientOp(const Settings& settings)
      : Op("convolution_filter_gradient", {.shape_only = input_bit(kFilters)}),
        settings_(settings) {}

  void compute(Call& call) const override {
    call.out() = call.in(kFilters).dense_like();
    call.allocate();
    const Value& cells = call.in(settings_.transposed() ? kDy : kX);
    const Value& positions = call.in(settings_.transposed() ? kX : kDy);
    for_each_run(call, settings_, [&](const Convolution& shape, Index row, Filters /*filters*/) {
      Real* const out = call.out().row(row);
      if (const GpuModule* gpu = call.gpu()) {
        gpu->images->filter_gradient(for_gpu(shape), cells.row(row), positions.row(row), out);
      } else {
        filter_gradient(call.backend(), shape, cells.row(row), positions.row(row), out);
      }
    });
  }

  bool runs_on_gpu() const override { return true; }

 private:
  Settings settings_;
};

class ConvolutionOp final : public Op {
 public:
  explicit ConvolutionOp(const Settings& settings, bool relu = false)
      : Op("convolution"), settings_(settings), relu_(relu) {}

  const Settings& settings() const { return settings_; }
  bool applies_relu() const { return relu_; }

  void compute(Call& call) const override {
    call.check_aligned();
    call.check_width(kFilters, settings_.weights());
    call.out() = images_like(call.in(kX), settings_.count, settings_.sliding.slide(call, kX));
    call.allocate();

    const Finish finish{call.optional_row(kBias), relu_};
    for_each_run(call, settings_, [&](const Convolution& shape, Index row, Filters filters) {
      slide_filters(call, settings_.transposed(), shape, call.in(kX).row(row), filters, finish,
                    call.out().row(row));
    });
  }

  void gradient(Backward& backward) const override {
    const Var x = backward.in(kX);
    const Var filters = backward.in(kFilters);
    const std::vector<Var> inputs{x, filters, backward.d(0)};
    backward.add(kBias, channel_sums(backward.d(0), settings_.count));
    backward.add(kFilters, emit(std::make_unique<FilterGradientOp>(settings_), inputs,
                                rows_like(filters, filters.width())));
    backward.add(
        kX, emit(std::make_unique<ImageGradientOp>(settings_), inputs, rows_like(x, x.width())));
  }

  bool runs_on_gpu() const override { return true; }

 private:
  Settings settings_;
  bool relu_;
};

}  // namespace

Index plain_filter_count(const Op& op) {
  const auto* found = dynamic_cast<const ConvolutionOp*>(&op);
  const bool plain = found != nullptr && !found->applies_relu() && !found->settings().transposed();
  return plain ? found->settings().count : 0;
}

std::shared_ptr<const Op> convolution_with_relu(const Op& op) {
  return std::make_shared<ConvolutionOp>(static_cast<const ConvolutionOp&>(op).settings(), true);
}

Var convolution(Var x, Var filters, Var bias, const Sliding& sliding, Index count, Index groups) {
  return emit(std::make_unique<ConvolutionOp>(Settings{sliding, count, groups}), {x, filters, bias},
              sliding.result_type(x, count));
}

}  // namespace sampan::ops

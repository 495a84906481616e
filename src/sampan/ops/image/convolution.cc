#include "sampan/ops/image/convolution.h"

#include "sampan/backend/convolution.h"
#include "sampan/backend/matmul.h"
#include "sampan/backend/pack_cache.h"
#include "sampan/base/thread_pool.h"
#include "sampan/graph/op.h"
#include "sampan/ops/core/reductions.h"
#include "sampan/ops/image/chain.h"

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
    return count * (sliding.channels / groups) * volume(sliding.window, &WindowAxis::kernel_size);
  }
  // What the kernels keep in cache. Winograd's method makes 36 numbers of a filter's 9.
  Index cached_weights() const {
    const auto is_three = [](const WindowAxis& axis) {
      return axis.kernel_size == 3 && axis.stride == 1;
    };
    const bool spreads = groups == 1 && is_three(sliding.window[1]) && is_three(sliding.window[2]);
    return (spreads ? 4 : 1) * std::min(weights(), kMostChainWeights + 1);
  }
};

ConvolutionShape shape_of(const Call& call, const Settings& settings) {
  ConvolutionShape shape{settings.sliding.placed(settings.sliding.extent(call, kX)),
                         call.in(kX).rows, settings.sliding.channels, settings.count,
                         settings.groups};
  if (settings.transposed()) std::swap(shape.channels, shape.filters);
  return shape;
}

std::unique_ptr<ChunkKernel> convolve_chunks(const Call& call, const Settings& settings,
                                             bool transposed, Epilogue epilogue) {
  const Value& filters = call.in(kFilters);
  return call.backend().convolution->convolve_chunks(
      shape_of(call, settings), transposed, {filters.row(0), filters.packs.get()}, epilogue);
}

// Calls work(shape, first row, filters) for each range of rows that has the same filters.
void for_each_filter_set(const Call& call, const Settings& settings,
                         FunctionRef<void(const ConvolutionShape&, Index, Filters)> work) {
  const Value& x = call.in(kX);
  const Value& filters = call.in(kFilters);
  ConvolutionShape shape = shape_of(call, settings);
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

// Kept with this version of the parameter, so that all passes and batches share it.
Array<Real> channels_last(const Backend& backend, const ConvolutionShape& shape, Filters filters) {
  const Index channels = shape.channels / shape.groups;
  const Index kernel_size = volume(shape.window, &WindowAxis::kernel_size);
  const std::vector<Index> recipe{PackCache::kChannelsLast,
                                  reinterpret_cast<Index>(filters.weights), shape.filters, channels,
                                  kernel_size};
  return PackCache::get(filters.cache, backend, recipe, [&] {
    Array<Real> moved(shape.filters * channels * kernel_size);
    backend.matmul->transpose_batch(filters.weights, shape.filters, channels, kernel_size,
                                    moved.data());
    return moved;
  });
}

void convolve(const Call& call, const Settings& settings, bool transposed, const Value& in,
              Epilogue epilogue) {
  const ConvolutionKernels& kernels = *call.backend().convolution;
  const auto kernel = transposed ? kernels.convolve_transposed : kernels.convolve;
  for_each_filter_set(call, settings,
                      [&](const ConvolutionShape& shape, Index row, Filters filters) {
                        Array<Real> moved;
                        if (call.backend().channels_last_filters && !shape.has_one_order()) {
                          moved = channels_last(call.backend(), shape, filters);
                          filters.channels_last = moved.data();
                        }
                        kernel(shape, in.row(row), filters, epilogue, call.out().row(row));
                      });
}

class ImageGradientOp final : public Op, public Chainable {
 public:
  explicit ImageGradientOp(const Settings& settings)
      : Op("convolution_image_gradient", {.shape_only = input_bit(kX)}), settings_(settings) {}

  ChainTraits chain_traits() const override {
    return {.inputs = input_bit(kDy), .weights = settings_.cached_weights()};
  }
  void shape(Call& call) const override { call.out() = call.in(kX).dense_like(); }
  std::unique_ptr<ChunkKernel> chunk_kernel(const Call& call) const override {
    return convolve_chunks(call, settings_, !settings_.transposed(), {});
  }

  void compute(Call& call) const override {
    shape(call);
    call.allocate();
    convolve(call, settings_, !settings_.transposed(), call.in(kDy), {});
  }

 private:
  Settings settings_;
};

class FilterGradientOp final : public Op, public Chainable {
 public:
  explicit FilterGradientOp(const Settings& settings)
      : Op("convolution_filter_gradient", {.shape_only = input_bit(kFilters)}),
        settings_(settings) {}

  // Chunks give x and then dy, which a transposed convolution would have to exchange.
  ChainTraits chain_traits() const override {
    return {.inputs = settings_.transposed() ? 0 : input_bit(kX) | input_bit(kDy),
            .sums = true,
            .weights = settings_.cached_weights()};
  }
  void shape(Call& call) const override { call.out() = call.in(kFilters).dense_like(); }
  std::unique_ptr<ChunkKernel> chunk_kernel(const Call& call) const override {
    return call.backend().convolution->filter_gradient_chunks(shape_of(call, settings_),
                                                              call.out().row(0));
  }

  void compute(Call& call) const override {
    shape(call);
    call.allocate();
    const Value& x = call.in(settings_.transposed() ? kDy : kX);
    const Value& dy = call.in(settings_.transposed() ? kX : kDy);
    for_each_filter_set(call, settings_,
                        [&](const ConvolutionShape& shape, Index row, Filters /*filters*/) {
                          call.backend().convolution->filter_gradient(
                              shape, x.row(row), dy.row(row), call.out().row(row));
                        });
  }

 private:
  Settings settings_;
};

class ConvolutionOp final : public Op, public Chainable {
 public:
  explicit ConvolutionOp(const Settings& settings, bool relu = false)
      : Op("convolution"), settings_(settings), relu_(relu) {}

  const Settings& settings() const { return settings_; }
  bool applies_relu() const { return relu_; }

  ChainTraits chain_traits() const override { return {.weights = settings_.cached_weights()}; }
  std::unique_ptr<ChunkKernel> chunk_kernel(const Call& call) const override {
    return convolve_chunks(call, settings_, settings_.transposed(),
                           {call.optional_row(kBias), relu_});
  }

  void shape(Call& call) const override {
    call.check_aligned();
    call.check_width(kFilters, settings_.weights());
    call.out() = images_like(call.in(kX), settings_.count, settings_.sliding.slide(call, kX));
  }

  void compute(Call& call) const override {
    shape(call);
    call.allocate();
    convolve(call, settings_, settings_.transposed(), call.in(kX),
             {call.optional_row(kBias), relu_});
  }

  void gradient(Backward& backward) const override {
    const Var x = backward.in(kX);
    const Var filters = backward.in(kFilters);
    const std::vector<Var> inputs{x, filters, backward.d(0)};
    backward.add(kBias, column_sums(backward.d(0), settings_.count));
    backward.add(kFilters, emit(std::make_unique<FilterGradientOp>(settings_), inputs,
                                rows_like(filters, filters.width())));
    backward.add(
        kX, emit(std::make_unique<ImageGradientOp>(settings_), inputs, rows_like(x, x.width())));
  }
  OpAttributes attributes() const override {
    const auto& [sliding, count, groups] = settings_;
    return with_window({{"channels", sliding.channels},
                        {"groups", groups},
                        {"transposed", settings_.transposed()}},
                       sliding.placed(sliding.declared));
  }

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

#include "sampan/ops/image/pooling.h"

#include "sampan/backend/device_images.h"
#include "sampan/base/thread_pool.h"
#include "sampan/graph/op.h"

namespace sampan::ops {
namespace {

constexpr int kX = 0, kY = 1, kDy = 2;

struct Settings {
  Sliding sliding;
  Pool pool = Pool::kMax;
  Index bins = 0;

  bool averages() const { return pool == Pool::kAverage || pool == Pool::kPaddedAverage; }

  Pooling pooling(const Call& call) const {
    const ImageSize size = sliding.extent(call, kX);
    if (bins == 0) return {pool, sliding.placed(size), sliding.channels};
    const auto axis = [&](Index cells) {
      const Index length = divide_up(cells, bins);
      return WindowAxis{length, length, ((length * bins) - cells + 1) / 2, 1, cells, bins};
    };
    return {pool, {WindowAxis{}, axis(size.height), axis(size.width)}, sliding.channels};
  }
};

// The numbers that a line of the result reads, at most.
Index line_cost(const Pooling& pooling) {
  Index cost = pooling.window[2].output_size * pooling.channels;
  for (const WindowAxis& axis : pooling.window) cost *= std::min(axis.size, axis.input_size);
  return cost;
}

class PoolGradientOp final : public Op {
 public:
  explicit PoolGradientOp(const Settings& settings)
      : Op("pool_images_gradient",
           {.shape_only = settings.averages() ? input_bit(kX) | input_bit(kY) : 0}),
        settings_(settings) {}

  void compute(Call& call) const override {
    const Pooling pooling = settings_.pooling(call);
    const Value& dx = call.out() = call.in(kX).dense_like();
    call.allocate();
    const auto row = [&](int input, Index r) {
      return reads_data(input) ? call.in(input).row(r) : nullptr;
    };
    if (const GpuModule* gpu = call.gpu()) {
      gpu->images->pool_gradient(pooling, dx.rows, row(kX, 0), row(kY, 0), row(kDy, 0), dx.row(0));
      return;
    }
    parallel_ranges(dx.rows, 4 * dx.width, [&](Range rows) {
      for (Index r = rows.begin; r < rows.end; ++r) {
        call.backend().pooling->pool_gradient(pooling, row(kX, r), row(kY, r), row(kDy, r),
                                              dx.row(r));
      }
    });
  }

  bool runs_on_gpu() const override { return true; }

 private:
  Settings settings_;
};

class PoolOp final : public Op {
 public:
  explicit PoolOp(const Settings& settings) : Op("pool_images"), settings_(settings) {}

  void compute(Call& call) const override {
    const Value& x = call.in(kX);
    const ImageSize size = settings_.bins > 0 ? ImageSize{1, settings_.bins, settings_.bins}
                                              : settings_.sliding.slide(call, kX);
    const Pooling pooling = settings_.pooling(call);
    const Value& y = call.out() = images_like(x, pooling.channels, size);
    call.allocate();
    if (const GpuModule* gpu = call.gpu()) {
      gpu->images->pool(pooling, x.rows, x.row(0), y.row(0));
      return;
    }
    const Index lines = size.depth * size.height;
    parallel_ranges(x.rows * lines, line_cost(pooling), [&](Range part) {
      for (Index r = part.begin / lines; r * lines < part.end; ++r) {
        const Range own{std::max<Index>(part.begin - (r * lines), 0),
                        std::min(part.end - (r * lines), lines)};
        call.backend().pooling->pool(pooling, x.row(r), own, y.row(r));
      }
    });
  }

  void gradient(Backward& backward) const override {
    const Var x = backward.in(kX);
    backward.add(kX, emit(std::make_unique<PoolGradientOp>(settings_),
                          {x, backward.out(0), backward.d(0)}, rows_like(x, x.width())));
  }

  bool runs_on_gpu() const override { return true; }

 private:
  Settings settings_;
};

}  // namespace

Var pool_images(Var x, const Sliding& sliding, Pool pool) {
  return emit(std::make_unique<PoolOp>(Settings{sliding, pool}), {x},
              sliding.result_type(x, sliding.channels));
}

Var pool_into_bins(Var x, const Sliding& sliding, Pool pool, Index bins) {
  return emit(std::make_unique<PoolOp>(Settings{sliding, pool, bins}), {x},
              rows_like(x, checked_product(sliding.channels, bins * bins)));
}

}  // namespace sampan::ops

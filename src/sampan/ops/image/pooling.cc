#include "sampan/ops/image/pooling.h"

#include "sampan/graph/op.h"

namespace sampan::ops {
namespace {

constexpr int kX = 0, kY = 1, kDy = 2;

struct Settings {
  Sliding sliding;
  Pool pool = Pool::kMax;
  Index bins = 0;

  bool averages() const { return pool == Pool::kAverage || pool == Pool::kPaddedAverage; }

  Pooling pooling(const Call& call) const { return pooling(sliding.extent(call, kX)); }

  Pooling pooling(Extent size) const {
    if (bins == 0) return {pool, sliding.placed(size), sliding.channels};
    const auto axis = [&](Index input_size) {
      const Index length = divide_up(input_size, bins);
      return WindowAxis{length, length,     ((length * bins) - input_size + 1) / 2,
                        1,      input_size, bins};
    };
    return {pool, {WindowAxis{}, axis(size[1]), axis(size[2])}, sliding.channels};
  }
};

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
    const auto data = [&](int input) {
      return reads_data(input) ? call.in(input).row(0) : nullptr;
    };
    call.backend().pooling->gradient(pooling, dx.rows, data(kX), data(kY), data(kDy), dx.row(0));
  }

 private:
  Settings settings_;
};

class PoolOp final : public Op {
 public:
  explicit PoolOp(const Settings& settings) : Op("pool_images"), settings_(settings) {}

  void compute(Call& call) const override {
    const Value& x = call.in(kX);
    const Extent size = settings_.bins > 0 ? Extent{1, settings_.bins, settings_.bins}
                                           : settings_.sliding.slide(call, kX);
    const Pooling pooling = settings_.pooling(call);
    const Value& y = call.out() = images_like(x, pooling.channels, size);
    call.allocate();
    call.backend().pooling->pool(pooling, x.rows, x.row(0), y.row(0));
  }

  void gradient(Backward& backward) const override {
    const Var x = backward.in(kX);
    backward.add(kX, emit(std::make_unique<PoolGradientOp>(settings_),
                          {x, backward.out(0), backward.d(0)}, rows_like(x, x.width())));
  }
  OpAttributes attributes() const override {
    const auto [pool, window, channels] = settings_.pooling(settings_.sliding.declared);
    return with_window({{"channels", channels},
                        {"average", settings_.averages()},
                        {"count_padding", pool == Pool::kPaddedAverage}},
                       window);
  }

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

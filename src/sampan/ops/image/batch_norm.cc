#include "sampan/ops/image/batch_norm.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "sampan/backend/batch_norm.h"
#include "sampan/backend/scalar.h"
#include "sampan/base/thread_pool.h"
#include "sampan/ops/image/batch_norm_gpu.h"
#include "sampan/ops/image/channels.h"

namespace sampan::ops {
namespace {

constexpr int kX = 0, kMean = 1, kVariance = 2, kScale = 3, kShift = 4, kDy = 5;
constexpr Real kInfinity = std::numeric_limits<Real>::infinity();

// Two sums for each channel and each block of pixels. The blocks are short, to be added up in
// double precision, and do not depend on the number of threads.
class BlockSums {
 public:
  BlockSums(Index pixels, Index channels, FunctionRef<void(Range, Real*)> sum)
      : pixels_(pixels),
        channels_(channels),
        length_(std::clamp<Index>((Index{1} << 14) / channels, 32, 256)),
        sums_(checked_product(count(), 2 * channels)) {
    parallel_pieces(count(), 2 * length_ * channels, [&](Range blocks) {
      for (Index block = blocks.begin; block < blocks.end; ++block)
        sum(pixels_of(block), of(block));
    });
  }

  Index count() const { return divide_up(pixels_, length_); }
  Range pixels_of(Index block) const {
    return {block * length_, std::min(pixels_, (block + 1) * length_)};
  }
  Real* of(Index block) const { return sums_.data() + (block * 2 * channels_); }

 private:
  Index pixels_;
  Index channels_;
  Index length_;
  Array<Real> sums_;
};

class MomentsOp final : public Op {
 public:
  MomentsOp(Index channels, MovingAverages averages)
      : Op("batch_moments", {.per_step = true, .differentiable = false}),
        channels_(channels),
        averages_(std::move(averages)) {}

  void compute(Call& call) const override {
    const Index pixels = call.in(0).rows * pixels_per_row(call, 0, channels_);
    for (Value* output : call.outputs) {
      *output = Value::matrix(1, channels_);
      output->reals = Array<Real>::filled(channels_, 0);
    }
    const Real* const x = call.in(0).row(0);
    if (call.gpu() != nullptr) {
      if (!moments_on_gpu(call, x, pixels, call.out(0).reals, call.out(1).reals)) return;
    } else {
      if (pixels == 0) return;
      measure(call.backend(), x, pixels, call.out(0).row(0), call.out(1).row(0));
    }
    std::vector<StatisticUpdate>& updates = call.context->effects->statistics;
    updates.push_back({averages_.mean, call.out(0), averages_.fraction});
    updates.push_back({averages_.variance, call.out(1), averages_.fraction});
  }

  bool runs_on_gpu() const override { return true; }
  bool communicates() const override { return true; }

 private:
  void measure(const Backend& backend, const Real* x, Index pixels, Real* mean,
               Real* variance) const {
    const BlockSums blocks(pixels, channels_, [&](Range part, Real* sums) {
      backend.batch_norm->deviation_sums(x + (part.begin * channels_), part.size(), channels_,
                                         sums);
    });
    // Each block's sums are about its own first pixel, and are moved to the very first.
    const auto totals = Array<double>::filled(2 * channels_, 0);
    for (Index block = 0; block < blocks.count(); ++block) {
      const Real* const sums = blocks.of(block);
      const Real* const pivot = x + (blocks.pixels_of(block).begin * channels_);
      const auto count = static_cast<double>(blocks.pixels_of(block).size());
      for (Index c = 0; c < channels_; ++c) {
        const double gap = static_cast<double>(pivot[c]) - x[c];
        const double moved = sums[c] + (count * gap);
        totals[c] += moved;
        totals[channels_ + c] += sums[channels_ + c] + (gap * (sums[c] + moved));
      }
    }
    const double share = 1 / static_cast<double>(pixels);
    for (Index c = 0; c < channels_; ++c) {
      const double gap = totals[c] * share;
      mean[c] = static_cast<Real>(x[c] + gap);
      variance[c] =
          scalar::at_least(static_cast<Real>((totals[channels_ + c] * share) - (gap * gap)), 0);
    }
  }

  Index channels_;
  MovingAverages averages_;
};

struct Settings {
  Real epsilon = 0;
  bool own_moments = false;
  Real low = -kInfinity;
  Real high = kInfinity;
};

ChannelNorm channel_norm(const Call& call, const Settings& settings, Index rows) {
  const Index channels = call.in(kScale).width;
  return {.pixels = rows * (call.in(kX).width / channels),
          .channels = channels,
          .mean = call.in(kMean).row(0),
          .variance = call.in(kVariance).row(0),
          .scale = call.in(kScale).row(0),
          .shift = call.optional_row(kShift),
          .epsilon = settings.epsilon,
          .low = settings.low,
          .high = settings.high,
          .own_moments = settings.own_moments};
}

// The constants of each channel, worked out from a call's parameters.
class Constants {
 public:
  static Array<Real> prepare(const Call& call, const Settings& settings) {
    const Index channels = call.in(kScale).width;
    Array<Real> numbers(3 * channels);
    const Real* const variance = call.in(kVariance).row(0);
    const Real* const scale = call.in(kScale).row(0);
    const Real* const shift = call.optional_row(kShift);
    for (Index c = 0; c < channels; ++c) {
      const Real inverse = 1 / std::sqrt(scalar::at_least(variance[c], 0) + settings.epsilon);
      numbers[c] = scale[c] * inverse;
      numbers[channels + c] = shift != nullptr ? shift[c] : 0;
      numbers[(2 * channels) + c] = inverse;
    }
    return numbers;
  }

  Constants(const Call& call, const Settings& settings)
      : form_{.channels = call.in(kScale).width,
              .mean = call.in(kMean).row(0),
              .scale = call.prepared[0].data(),
              .shift = call.prepared[0].data() + call.in(kScale).width,
              .low = settings.low,
              .high = settings.high} {}

  const Normalization& form() const { return form_; }
  Real inverse_deviation(Index channel) const { return form_.shift[form_.channels + channel]; }

 private:
  Normalization form_;
};

// Gives the gradients of the scale and the shift and, if it has a third output, of x.
class NormalizeGradientOp final : public Op {
 public:
  explicit NormalizeGradientOp(const Settings& settings)
      : Op("normalize_gradient", {.per_step = settings.own_moments}), settings_(settings) {}

  void compute(Call& call) const override {
    const Index channels = call.in(kScale).width;
    const Index pixels = call.in(kX).size() / channels;
    const Real* const x = call.in(kX).row(0);
    const Real* const dy = call.in(kDy).row(0);
    const bool wants_x = call.outputs.size() > 2;
    call.out(0) = call.out(1) = Value::matrix(1, channels);
    if (wants_x) call.out(2) = call.in(kX).dense_like();
    call.allocate();

    if (call.gpu() != nullptr) {
      normalize_gradient_on_gpu(call, channel_norm(call, settings_, call.in(kX).rows), x, dy);
      return;
    }

    call.prepared = {Constants::prepare(call, settings_)};
    const Constants constants(call, settings_);
    const Normalization& form = constants.form();
    const BatchNormKernels& kernels = *call.backend().batch_norm;
    const BlockSums blocks(pixels, channels, [&](Range part, Real* sums) {
      const Index at = part.begin * channels;
      kernels.gradient_sums(form, x + at, dy + at, part.size(), sums);
    });
    const auto totals = Array<double>::filled(2 * channels, 0);
    for (Index block = 0; block < blocks.count(); ++block) {
      const Real* const sums = blocks.of(block);
      for (Index i = 0; i < 2 * channels; ++i) totals[i] += sums[i];
    }
    const double share = settings_.own_moments && pixels > 0 ? 1 / static_cast<double>(pixels) : 0;
    const Array<Real> slope(channels);
    const Array<Real> offset(channels);
    for (Index c = 0; c < channels; ++c) {
      const double inverse = constants.inverse_deviation(c);
      const double d_scale = totals[channels + c] * inverse;
      call.out(0).row(0)[c] = static_cast<Real>(d_scale);
      call.out(1).row(0)[c] = static_cast<Real>(totals[c]);
      slope[c] = static_cast<Real>(-share * form.scale[c] * inverse * d_scale);
      offset[c] = static_cast<Real>(-share * form.scale[c] * totals[c]);
    }
    if (!wants_x) return;
    parallel_pieces(pixels, 3 * channels, [&](Range part) {
      const Index at = part.begin * channels;
      kernels.gradient(form, slope.data(), offset.data(), x + at, dy + at, part.size(),
                       call.out(2).row(0) + at);
    });
  }

  bool may_overwrite(int output, int input) const override {
    return output == 2 && (input == kX || input == kDy);
  }

  bool runs_on_gpu() const override { return true; }
  bool communicates() const override { return true; }

 private:
  Settings settings_;
};

class NormalizeOp final : public RangeOp {
 public:
  explicit NormalizeOp(const Settings& settings)
      : RangeOp("normalize", Split::kRows,
                {.row_wise = !settings.own_moments, .per_step = settings.own_moments}),
        settings_(settings) {}

  const Settings& settings() const { return settings_; }

  void shape(Call& call) const override {
    pixels_per_row(call, kX, call.in(kScale).width);
    call.out() = call.in(kX).dense_like();
    if (call.gpu() == nullptr) call.prepared = {Constants::prepare(call, settings_)};
  }

  void run(const Call& call, Range rows) const override {
    if (const GpuModule* gpu = call.gpu()) {
      gpu->images->normalize(channel_norm(call, settings_, rows.size()),
                             call.in(kX).row(rows.begin), call.out().row(rows.begin));
    } else {
      run_pixels(call, rows.begin, {0, pixels_in(call, rows)});
    }
  }

  void run_parallel(const Call& call, Range rows) const override {
    if (call.gpu() != nullptr) {
      run(call, rows);
      return;
    }
    parallel_pieces(pixels_in(call, rows), 2 * call.in(kScale).width,
                    [&](Range part) { run_pixels(call, rows.begin, part); });
  }

  void gradient(Backward& backward) const override {
    const Var x = backward.in(kX);
    std::vector<Var> inputs;
    inputs.reserve(kDy + 1);
    for (int i = 0; i < kDy; ++i) inputs.push_back(backward.in(i));
    inputs.push_back(backward.d(0));
    std::vector<Type> types(2, {Kind::kDense, backward.in(kScale).width()});
    if (backward.wants(kX)) types.push_back(rows_like(x, x.width()));
    const std::vector<Var> results =
        x.graph->add(std::make_unique<NormalizeGradientOp>(settings_), inputs, types);
    backward.add(kScale, results[0]);
    backward.add(kShift, results[1]);
    if (backward.wants(kX)) backward.add(kX, results[2]);
  }

  bool may_overwrite(int /*output*/, int input) const override { return input == kX; }

  bool runs_on_gpu() const override { return true; }
  bool communicates() const override { return true; }

 private:
  static Index pixels_in(const Call& call, Range rows) {
    return rows.size() * (call.in(kX).width / call.in(kScale).width);
  }

  void run_pixels(const Call& call, Index first_row, Range pixels) const {
    const Index at = pixels.begin * call.in(kScale).width;
    call.backend().batch_norm->normalize(Constants(call, settings_).form(),
                                         call.in(kX).row(first_row) + at, pixels.size(),
                                         call.out().row(first_row) + at);
  }

  Settings settings_;
};

}  // namespace

Moments batch_moments(Var x, Index channels, MovingAverages averages) {
  const Type type = restructured(x, 0, channels);
  const std::vector<Var> results =
      x.graph->add(std::make_unique<MomentsOp>(channels, std::move(averages)), {x}, {type, type});
  return {results[0], results[1]};
}

Var normalize(Var x, Moments moments, Var scale, Var shift, Real epsilon) {
  const Settings settings{.epsilon = epsilon, .own_moments = moments.mean.domain() != kGlobal};
  return emit(std::make_unique<NormalizeOp>(settings),
              {x, moments.mean, moments.variance, scale, shift}, rows_like(x, x.width()));
}

std::shared_ptr<const Op> normalize_and_activate(const Op& op, Activation activation) {
  const auto* normalization = dynamic_cast<const NormalizeOp*>(&op);
  if (normalization == nullptr) return nullptr;
  if (activation != Activation::kRelu && activation != Activation::kBRelu) return nullptr;
  Settings settings = normalization->settings();
  settings.low = 0;
  if (activation == Activation::kBRelu) settings.high = scalar::kBReluHigh;
  return std::make_shared<NormalizeOp>(settings);
}

std::optional<Real> epsilon_of_fixed_normalization(const Op& op) {
  const auto* normalization = dynamic_cast<const NormalizeOp*>(&op);
  if (normalization == nullptr) return std::nullopt;
  const Settings& settings = normalization->settings();
  if (settings.own_moments || settings.low != -kInfinity) return std::nullopt;
  return settings.epsilon;
}

}  // namespace sampan::ops

#include "sampan/ops/image/batch_norm.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "sampan/backend/batch_norm.h"
#include "sampan/backend/scalar.h"
#include "sampan/base/thread_pool.h"
#include "sampan/graph/transfer.h"
#include "sampan/ops/image/channels.h"

namespace sampan::ops {
namespace {

constexpr int kX = 0, kMean = 1, kVariance = 2, kScale = 3, kShift = 4, kDy = 5;
constexpr int kTerms = 6;
constexpr Real kInfinity = std::numeric_limits<Real>::infinity();

// Replaces this replica's moments by those of the whole batch. False if that has no pixels.
bool combine_moments(Communicator& communicator, Index pixels, const Array<Real>& mean,
                     const Array<Real>& variance) {
  const Index channels = mean.size();
  const Array<Real> means = to_host(mean);
  const Array<Real> variances = to_host(variance);
  const auto own = static_cast<double>(pixels);
  std::vector<double> sums(channels + 1, own);
  for (Index c = 0; c < channels; ++c) sums[c] *= means[c];
  communicator.sum(sums);
  const double all = sums.back();
  if (all == 0) return false;
  // In a second round, about the common mean, so that a large one does not spoil the variance.
  std::vector<double> squares(channels);
  for (Index c = 0; c < channels; ++c) {
    const double gap = means[c] - (sums[c] / all);
    squares[c] = own * (variances[c] + (gap * gap));
  }
  communicator.sum(squares);
  const auto put_means = [&](const std::vector<double>& totals, const Array<Real>& out) {
    std::vector<Real> results(channels);
    for (Index c = 0; c < channels; ++c) results[c] = static_cast<Real>(totals[c] / all);
    put_reals(results, out.data());
  };
  put_means(sums, mean);
  put_means(squares, variance);
  return true;
}

class MomentsOp final : public Op, public Chainable {
 public:
  MomentsOp(Index channels, MovingAverages averages)
      : Op("batch_moments", {.per_step = true, .differentiable = false, .communicates = true}),
        channels_(channels),
        averages_(std::move(averages)) {}

  ChainTraits chain_traits() const override { return {.sums = true}; }

  void shape(Call& call) const override {
    pixels_per_row(call, 0, channels_);
    call.out(0) = call.out(1) = Value::matrix(1, channels_);
  }

  std::unique_ptr<ChunkKernel> chunk_kernel(const Call& call) const override {
    observe(call);
    return call.backend().batch_norm->moments_chunks(call.in(0).width / channels_, channels_,
                                                     call.out(0).row(0), call.out(1).row(0));
  }

  void compute(Call& call) const override {
    shape(call);
    call.allocate();
    const Index pixels = call.in(0).size() / channels_;
    const Value& mean = call.out(0);
    const Value& variance = call.out(1);
    call.backend().batch_norm->moments(call.in(0).row(0), pixels, channels_, mean.row(0),
                                       variance.row(0));
    Communicator* const communicator = call.context->communicator;
    const bool observed = communicator != nullptr
                              ? combine_moments(*communicator, pixels, mean.reals, variance.reals)
                              : pixels > 0;
    if (observed) observe(call);
  }

 private:
  void observe(const Call& call) const {
    std::vector<StatisticUpdate>& updates = call.context->effects->statistics;
    updates.push_back({averages_.mean, call.out(0), averages_.fraction});
    updates.push_back({averages_.variance, call.out(1), averages_.fraction});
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

Index pixels_of_sample(const Call& call) { return call.in(kX).width / call.in(kScale).width; }

// Sets dx to `direct` plus what passes through the moments of all replicas. That is
// (x - mean) * slope + offset for each channel, and follows from outputs 0 and 1.
void add_gradient_through_moments(const Call& call, const ChannelNorm& norm, const Real* direct) {
  const Index channels = norm.channels;
  std::vector<double> sums;
  for (const int output : {0, 1}) {
    const Array<Real> own = to_host(call.out(output).reals);
    sums.insert(sums.end(), own.begin(), own.end());
  }
  sums.push_back(static_cast<double>(norm.pixels));
  call.context->communicator->sum(sums);
  const Array<Real> scale = to_host(call.in(kScale).reals);
  const Array<Real> variance = to_host(call.in(kVariance).reals);
  std::vector<Real> host_terms(2 * channels);
  for (Index c = 0; c < channels; ++c) {
    const double inverse = 1 / std::sqrt(double{variance[c]} + norm.epsilon);
    const double factor = -scale[c] * inverse / std::max(sums.back(), 1.0);
    host_terms[c] = static_cast<Real>(factor * inverse * sums[c]);
    host_terms[channels + c] = static_cast<Real>(factor * sums[channels + c]);
  }
  const auto terms = Array<Real>::copy_of(host_terms);
  static const ElementwiseProgram kThroughMoments{5,
                                                  {{Opcode::kSubtract, 1, 2},
                                                   {Opcode::kMultiply, 5, 3},
                                                   {Opcode::kAdd, 6, 4},
                                                   {Opcode::kAdd, 0, 7}},
                                                  {8}};
  const std::array<Operand, 5> inputs{{{direct},
                                       {call.in(kX).row(0)},
                                       {norm.mean, Broadcast::kPerColumn},
                                       {terms.data(), Broadcast::kPerColumn},
                                       {terms.data() + channels, Broadcast::kPerColumn}}};
  Real* const dx = call.out(2).row(0);
  call.backend().elementwise->run(kThroughMoments, inputs, {&dx, 1}, norm.pixels, channels);
}

// What follows the gradients of the scale and the shift: that of x, or the terms from which a
// NormalizeInputGradientOp gives it.
enum class Third : char { kNothing, kInputGradient, kInputTerms };

class NormalizeGradientOp final : public Op, public Chainable {
 public:
  NormalizeGradientOp(const Settings& settings, Third third)
      : Op("normalize_gradient", {.per_step = settings.own_moments, .communicates = true}),
        settings_(settings),
        third_(third) {}

  const Settings& settings() const { return settings_; }
  bool wants_x() const { return third_ == Third::kInputGradient; }

  ChainTraits chain_traits() const override {
    return {.inputs = third_ == Third::kInputTerms ? input_bit(kX) | input_bit(kDy) : 0,
            .sums = true};
  }

  void shape(Call& call) const override {
    call.out(0) = call.out(1) = Value::matrix(1, call.in(kScale).width);
    if (wants_x()) call.out(2) = call.in(kX).dense_like();
    if (third_ == Third::kInputTerms) call.out(2) = Value::matrix(1, 2 * call.in(kScale).width);
  }

  std::unique_ptr<ChunkKernel> chunk_kernel(const Call& call) const override {
    return call.backend().batch_norm->gradient_sums_chunks(
        channel_norm(call, settings_, call.in(kX).rows), pixels_of_sample(call), call.out(0).row(0),
        call.out(1).row(0), call.out(2).row(0));
  }

  void compute(Call& call) const override {
    shape(call);
    call.allocate();
    if (third_ == Third::kInputTerms) {
      sum_in_parts(call);
      return;
    }
    ChannelNorm norm = channel_norm(call, settings_, call.in(kX).rows);
    const auto differentiate = [&](Real* dx) {
      call.backend().batch_norm->gradient(norm, call.in(kX).row(0), call.in(kDy).row(0),
                                          call.out(0).row(0), call.out(1).row(0), dx);
    };
    if (!wants_x() || !norm.own_moments || call.context->communicator == nullptr) {
      differentiate(wants_x() ? call.out(2).row(0) : nullptr);
      return;
    }
    norm.own_moments = false;
    const Array<Real> direct(norm.pixels * norm.channels);
    differentiate(direct.data());
    add_gradient_through_moments(call, norm, direct.data());
  }

  bool may_overwrite(int output, int input) const override {
    return output == 2 && wants_x() && (input == kX || input == kDy);
  }

 private:
  // Outside a chain, where each pixel counts as a sample.
  void sum_in_parts(const Call& call) const {
    constexpr Index kLeastItems = Index{1} << 14;
    const ChannelNorm norm = channel_norm(call, settings_, call.in(kX).rows);
    const std::unique_ptr<ChunkKernel> kernel = call.backend().batch_norm->gradient_sums_chunks(
        norm, 1, call.out(0).row(0), call.out(1).row(0), call.out(2).row(0));
    const Index parts = std::clamp<Index>(call.in(kX).size() / kLeastItems, 1, thread_count());
    kernel->begin(parts);
    parallel_tasks(parts, [&](Index part) {
      const Range pixels{norm.pixels * part / parts, norm.pixels * (part + 1) / parts};
      const Index at = pixels.begin * norm.channels;
      const std::array<const Real*, 2> in{call.in(kX).row(0) + at, call.in(kDy).row(0) + at};
      const Array<Real> scratch(kernel->scratch_size());
      kernel->run({pixels.size(), in.data(), nullptr, scratch.data(), part, true});
    });
    kernel->finish();
  }

  Settings settings_;
  Third third_;
};

// The gradient of x, from the inputs and then the terms of a NormalizeGradientOp.
class NormalizeInputGradientOp final : public Op, public Chainable {
 public:
  explicit NormalizeInputGradientOp(const Settings& settings)
      : Op("normalize_input_gradient", {.per_step = true}), settings_(settings) {}

  ChainTraits chain_traits() const override { return {.inputs = input_bit(kX) | input_bit(kDy)}; }
  void shape(Call& call) const override { call.out() = call.in(kX).dense_like(); }
  std::unique_ptr<ChunkKernel> chunk_kernel(const Call& call) const override {
    return kernel(call, pixels_of_sample(call));
  }

  void compute(Call& call) const override {
    shape(call);
    call.allocate();
    const Index channels = call.in(kScale).width;
    const std::unique_ptr<ChunkKernel> by_pixels = kernel(call, 1);
    parallel_pieces(call.out().size() / channels, 3 * channels, [&](Range pixels) {
      const Index at = pixels.begin * channels;
      const std::array<const Real*, 2> in{call.in(kX).row(0) + at, call.in(kDy).row(0) + at};
      Real* const dx = call.out().row(0) + at;
      by_pixels->run({pixels.size(), in.data(), &dx});
    });
  }

  bool may_overwrite(int /*output*/, int input) const override {
    return input == kX || input == kDy;
  }

 private:
  std::unique_ptr<ChunkKernel> kernel(const Call& call, Index pixels) const {
    return call.backend().batch_norm->input_gradient_chunks(
        channel_norm(call, settings_, call.in(kX).rows), pixels, call.in(kTerms).row(0));
  }

  Settings settings_;
};

class NormalizeOp final : public RangeOp, public Chainable {
 public:
  explicit NormalizeOp(const Settings& settings)
      : RangeOp("normalize", Split::kRows,
                {.row_wise = !settings.own_moments,
                 .per_step = settings.own_moments,
                 .communicates = true}),
        settings_(settings) {}

  const Settings& settings() const { return settings_; }

  void shape(Call& call) const override {
    pixels_per_row(call, kX, call.in(kScale).width);
    call.out() = call.in(kX).dense_like();
  }

  void run(const Call& call, Range rows) const override {
    call.backend().batch_norm->normalize(channel_norm(call, settings_, rows.size()),
                                         call.in(kX).row(rows.begin), call.out().row(rows.begin));
  }

  void run_parallel(const Call& call, Range rows) const override { run(call, rows); }

  ChainTraits chain_traits() const override { return {}; }
  std::unique_ptr<ChunkKernel> chunk_kernel(const Call& call) const override {
    return call.backend().batch_norm->normalize_chunks(
        channel_norm(call, settings_, call.in(kX).rows), pixels_of_sample(call));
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
        x.graph->add(std::make_unique<NormalizeGradientOp>(
                         settings_, backward.wants(kX) ? Third::kInputGradient : Third::kNothing),
                     inputs, types);
    backward.add(kScale, results[0]);
    backward.add(kShift, results[1]);
    if (backward.wants(kX)) backward.add(kX, results[2]);
  }

  bool may_overwrite(int /*output*/, int input) const override { return input == kX; }
  OpAttributes attributes() const override { return {{"epsilon", settings_.epsilon}}; }

 private:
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

bool is_normalization(const Op& op) { return op.as<NormalizeOp>() != nullptr; }

bool can_split_normalize_gradient(const Node& node) {
  const auto* op = op_as<NormalizeGradientOp>(node);
  return op != nullptr && op->settings().own_moments && op->wants_x();
}

int split_normalize_gradient(Graph& graph, int node) {
  const Node whole = graph.node(node);
  const Settings settings = op_as<NormalizeGradientOp>(whole)->settings();
  const auto rest = std::make_shared<NormalizeInputGradientOp>(settings);
  graph.set_place(whole.layer, true);
  // The new node brings the value of the terms, and exchanges it for the gradient of x.
  const int terms =
      graph.add_shared(rest, {}, {{Kind::kDense, 2 * graph.type(whole.outputs[0]).width}})[0].id;
  const int added = graph.producer(terms);
  std::vector<int> inputs = whole.inputs;
  inputs.push_back(terms);
  graph.rewrite(added, rest, inputs, {whole.outputs[2]});
  graph.rewrite(node, std::make_shared<NormalizeGradientOp>(settings, Third::kInputTerms),
                whole.inputs, {whole.outputs[0], whole.outputs[1], terms});
  return added;
}

std::optional<Real> epsilon_of_fixed_normalization(const Op& op) {
  const auto* normalization = dynamic_cast<const NormalizeOp*>(&op);
  if (normalization == nullptr) return std::nullopt;
  const Settings& settings = normalization->settings();
  if (settings.own_moments || settings.low != -kInfinity) return std::nullopt;
  return settings.epsilon;
}

}  // namespace sampan::ops

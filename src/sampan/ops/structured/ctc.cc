#include "sampan/ops/structured/ctc.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <span>

#include "sampan/backend/device_batch.h"
#include "sampan/backend/rows.h"
#include "sampan/base/error.h"
#include "sampan/base/thread_pool.h"
#include "sampan/graph/op.h"
#include "sampan/graph/transfer.h"
#include "sampan/ops/core/elementwise.h"
#include "sampan/ops/sequence/sequence.h"

namespace sampan::ops {
namespace {

constexpr double kNever = -std::numeric_limits<double>::infinity();

// Sums of logarithms grow with the length and need doubles; their differences do not.
double exp_of(double difference) { return std::exp(static_cast<Real>(difference)); }

double log_sum(double a, double b, double c) {
  if (a < b) std::swap(a, b);
  if (a < c) std::swap(a, c);
  if (b < c) std::swap(b, c);
  if (b == kNever) return a;
  return a + std::log(static_cast<Real>(1 + exp_of(b - a) + (c == kNever ? 0 : exp_of(c - a))));
}

Index fewest_frames(std::span<const Index> labels) {
  Index frames = std::ssize(labels);
  for (std::size_t i = 1; i < labels.size(); ++i) frames += labels[i] == labels[i - 1] ? 1 : 0;
  return frames;
}

// The alignments of one sample. Its states are the labels, with blanks around and between them.
class Lattice {
 public:
  Lattice(std::span<const Index> labels, Index blank, Index frames)
      : classes_(labels.begin(), labels.end()),
        frames_(frames),
        states_((2 * std::ssize(labels)) + 1) {
    classes_.push_back(blank);
    std::sort(classes_.begin(), classes_.end());
    classes_.erase(std::unique(classes_.begin(), classes_.end()), classes_.end());
    for (Index s = 0; s < states_; ++s) {
      const Index id = s % 2 == 0 ? blank : labels[s / 2];
      columns_.push_back(std::lower_bound(classes_.begin(), classes_.end(), id) - classes_.begin());
    }
    emissions_ = Array<double>(checked_product(frames, std::ssize(classes_)));
  }

  // The distinct classes that occur. emissions() and the visits of backward() follow their order.
  const std::vector<Index>& classes() const { return classes_; }
  // Log-probabilities, for the caller to set.
  double* emissions(Index frame) const { return &emissions_[frame * std::ssize(classes_)]; }

  // Returns ln P. Without `keep`, it needs memory for two frames only and backward() cannot follow.
  double forward(bool keep) {
    kept_frames_ = keep ? frames_ : 2;
    alphas_ = Array<double>::filled(checked_product(kept_frames_, states_ + 2), kNever);
    for (Index t = 0; t < frames_; ++t) {
      const double* before = alphas(std::max<Index>(t - 1, 0));
      const double* emission = emissions(t);
      double* now = alphas(t);
      const Range live = live_states(t);
      for (Index s = live.begin; s < live.end; ++s) {
        const double arrival =
            t == 0 ? 0 : log_sum(before[s], before[s - 1], can_skip_to(s) ? before[s - 2] : kNever);
        now[s] = arrival + emission[columns_[s]];
      }
    }
    const double* last = alphas(frames_ - 1);
    return log_sum(last[states_ - 1], last[states_ - 2], kNever);
  }

  // Calls visit(frame, the share of all alignments that give each class in that frame).
  void backward(double log_total, FunctionRef<void(Index, const double*)> visit) const {
    // For each state, the log-probability of the later frames, the next one's emission included.
    std::vector<double> later(states_ + 2, kNever);
    std::vector<double> shares(classes_.size());
    for (Index t = frames_ - 1; t >= 0; --t) {
      std::fill(shares.begin(), shares.end(), 0);
      const double* alpha = alphas(t);
      const double* emission = emissions(t);
      const Range live = live_states(t);
      for (Index s = live.begin; s < live.end; ++s) {
        const bool skips = s + 2 < states_ && can_skip_to(s + 2);
        const double beta =
            t == frames_ - 1 ? 0 : log_sum(later[s], later[s + 1], skips ? later[s + 2] : kNever);
        shares[columns_[s]] += exp_of(alpha[s] + beta - log_total);
        later[s] = beta + emission[columns_[s]];
      }
      visit(t, shares.data());
    }
  }

 private:
  // Two impossible states lie before state 0.
  double* alphas(Index frame) const {
    return &alphas_[((frame % kept_frames_) * (states_ + 2)) + 2];
  }

  // Those that can be reached from the start, and can reach the end.
  Range live_states(Index frame) const {
    return {std::max<Index>(0, states_ - (2 * (frames_ - frame))),
            std::min(states_, 2 * (frame + 1))};
  }

  bool can_skip_to(Index state) const {
    return state >= 2 && columns_[state] != columns_[state - 2];
  }

  std::vector<Index> classes_;
  std::vector<Index> columns_;  // for each state, its place in classes_
  Index frames_;
  Index states_;
  Index kept_frames_ = 1;
  Array<double> emissions_;
  Array<double> alphas_;
};

std::vector<Var> add_ctc(Var frames, Var labels, const CtcSettings& settings);

// Output 1, if there is one, is the gradient of each sample's cost.
class CtcOp final : public Op {
 public:
  explicit CtcOp(const CtcSettings& settings) : Op("ctc"), settings_(settings) {}

  void compute(Call& call) const override {
    const Value& x = call.in(0);
    const Index samples = x.structure->samples();
    check(call);
    call.out() = Value::dense(x.structure->collapsed(), 1);
    if (settings_.prepares_gradient) call.out(1) = x.dense_like();
    call.allocate();
    if (call.gpu() != nullptr) {
      costs_on_gpu(call);
    } else {
      parallel_tasks(samples, [&](Index sample) {
        *call.out().row(sample) = static_cast<Real>(cost_of(call, sample));
      });
    }
    for (Index sample = 0; sample < samples; ++sample) {
      if (x.structure->rows_of(sample).size() >= fewest_frames(labels_of(call, sample))) continue;
      call.context->effects->warnings.push_back(
          text(call.title(),
               ": a sample has fewer frames than its labels plus their adjacent repeats, so it "
               "cannot be aligned. Such samples get cost 0 and no gradient"));
      break;
    }
  }

  void gradient(Backward& backward) const override {
    const Var x = backward.in(0);
    CtcSettings preparing = settings_;
    preparing.prepares_gradient = true;
    const Var gradients =
        settings_.prepares_gradient ? backward.out(1) : add_ctc(x, backward.in(1), preparing)[1];
    backward.add(0, gradients * expand(backward.d(0), x, {}));
  }

  bool runs_on_gpu() const override { return true; }

 private:
  static std::span<const Index> labels_of(const Call& call, Index sample) {
    const Range rows = call.in(1).structure->rows_of(sample);
    return {call.in(1).ids.data() + rows.begin, call.in(1).ids.data() + rows.end};
  }

  void check(const Call& call) const {
    const Value& labels = call.in(1);
    const Index classes = call.in(0).width;
    call.check_same_samples(0, 1);
    if (settings_.blank < 0 || settings_.blank >= classes) {
      throw ModelError(text(call.title(), ": the blank is class ", settings_.blank, ", but ",
                            call.source(0), " gives ", classes, " classes"));
    }
    for (Index r = 0; r < labels.rows; ++r) {
      call.check_id(1, r, labels.ids[r], classes);
      if (labels.ids[r] != settings_.blank) continue;
      throw DataError(text(call.source(1), ", sample ", labels.batch_sample(r), ": got the id ",
                           settings_.blank, ", which is the blank of ", call.title(),
                           ". Labels must not hold the blank; see the argument `blank`"));
    }
  }

  void costs_on_gpu(const Call& call) const {
    const Value& x = call.in(0);
    const Value& labels = call.in(1);
    const Index samples = x.structure->samples();
    call.gpu()->lattices->ctc({.frames = {samples, x.structure->starts().data()},
                               .label_runs = {samples, labels.structure->starts().data()},
                               .labels = labels.ids.data(),
                               .classes = x.width,
                               .blank = settings_.blank,
                               .takes_logits = settings_.takes_logits,
                               .norm_by_times = settings_.norm_by_times,
                               .x = x.row(0)},
                              call.out().row(0),
                              settings_.prepares_gradient ? call.out(1).row(0) : nullptr);
    if (settings_.takes_logits || std::isfinite(largest_magnitude(call.out()))) return;
    // The CPU refuses a negative probability, naming its sample.
    std::array<Value, 2> unused;
    Call again{.context = call.context,
               .node = call.node,
               .inputs = call.inputs,
               .outputs = {&unused.front(), &unused.back()}};
    again.outputs.resize(call.outputs.size());
    compute_on_host(again);
  }

  // Sets a frame's emissions, and for logits leaves the softmax in `probabilities`. False for NaN.
  bool read_frame(const Call& call, Index row, const std::vector<Index>& classes,
                  Real* probabilities, double* emissions) const {
    const Value& x = call.in(0);
    const Real* frame = x.row(row);
    double log_total = 0;
    if (settings_.takes_logits) {
      Real largest = 0;
      Index column = 0;
      call.backend().rows->row_maxima(frame, 1, x.width, &largest, &column);
      call.backend().rows->softmax(frame, 1, x.width, probabilities);
      log_total = largest - std::log(static_cast<double>(probabilities[column]));
    }
    for (std::size_t i = 0; i < classes.size(); ++i) {
      const double number = frame[classes[i]];
      if (!settings_.takes_logits && number < 0) {
        throw DataError(text(call.title(), " needs probabilities, but ", call.source(0), " gives ",
                             number, " in sample ", x.batch_sample(row),
                             ". Give it a Softmax, or use layer.warp_ctc"));
      }
      emissions[i] = settings_.takes_logits ? number - log_total : std::log(number);
      if (!(emissions[i] < -kNever)) return false;
    }
    return true;
  }

  double cost_of(const Call& call, Index sample) const {
    const Value& x = call.in(0);
    const Range rows = x.structure->rows_of(sample);
    const std::span<const Index> labels = labels_of(call, sample);
    const Value* gradients = settings_.prepares_gradient ? &call.out(1) : nullptr;
    if (rows.empty()) return 0;
    if (gradients != nullptr) std::fill_n(gradients->row(rows.begin), rows.size() * x.width, 0);
    if (rows.size() < fewest_frames(labels)) return 0;

    Lattice lattice(labels, settings_.blank, rows.size());
    const std::vector<Index>& classes = lattice.classes();
    const Array<Real> scratch(x.width);
    for (Index r = rows.begin; r < rows.end; ++r) {
      Real* probabilities = gradients != nullptr ? gradients->row(r) : scratch.data();
      if (!read_frame(call, r, classes, probabilities, lattice.emissions(r - rows.begin))) {
        return std::numeric_limits<double>::quiet_NaN();
      }
    }
    const double log_total = lattice.forward(gradients != nullptr);
    if (gradients == nullptr || log_total == kNever) return 0 - log_total;

    const Real scale = settings_.norm_by_times ? 1 / static_cast<Real>(rows.size()) : 1;
    lattice.backward(log_total, [&](Index frame, const double* shares) {
      Real* slope = gradients->row(rows.begin + frame);
      const Real* input = x.row(rows.begin + frame);
      for (std::size_t i = 0; i < classes.size(); ++i) {
        if (shares[i] == 0) continue;
        const double divisor = settings_.takes_logits ? 1 : input[classes[i]];
        slope[classes[i]] -= static_cast<Real>(shares[i] / divisor);
      }
      if (scale != 1) std::for_each(slope, slope + x.width, [&](Real& s) { s *= scale; });
    });
    return 0 - log_total;
  }

  CtcSettings settings_;
};

std::vector<Var> add_ctc(Var frames, Var labels, const CtcSettings& settings) {
  std::vector<Type> types{per_sample(frames, 1)};
  if (settings.prepares_gradient) types.push_back(rows_like(frames, frames.width()));
  return frames.graph->add(std::make_unique<CtcOp>(settings), {frames, labels}, types);
}

}  // namespace

Var ctc(Var frames, Var labels, const CtcSettings& settings) {
  return add_ctc(frames, labels, settings)[0];
}

}  // namespace sampan::ops

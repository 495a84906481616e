#include "sampan/backend/ctc.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "sampan/backend/cpu/backends.h"
#include "sampan/base/thread_pool.h"

namespace sampan::cpu {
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

// Sets a frame's emissions, and for logits leaves the softmax in `probabilities`. False for NaN.
bool read_frame(const Backend& backend, const CtcBatch& batch, Index row,
                const std::vector<Index>& classes, Real* probabilities, double* emissions) {
  const Real* frame = batch.x + (row * batch.classes);
  double log_total = 0;
  if (batch.takes_logits) {
    Real largest = 0;
    Index column = 0;
    backend.rows->row_maxima(frame, 1, batch.classes, &largest, &column);
    backend.rows->softmax(frame, 1, batch.classes, kClassicSoftmaxFloor, probabilities);
    log_total = largest - std::log(static_cast<double>(probabilities[column]));
  }
  for (std::size_t i = 0; i < classes.size(); ++i) {
    const double number = frame[classes[i]];
    emissions[i] = batch.takes_logits ? number - log_total : std::log(number);
    if (!(emissions[i] < -kNever)) return false;
  }
  return true;
}

double cost_of(const Backend& backend, const CtcBatch& batch, Index sample, Real* gradients) {
  const Range rows = batch.frames[sample];
  const Index width = batch.classes;
  if (rows.empty()) return 0;
  if (gradients != nullptr) std::fill_n(gradients + (rows.begin * width), rows.size() * width, 0);
  if (!batch.can_align(sample)) return 0;

  Lattice lattice(batch.labels_of(sample), batch.blank, rows.size());
  const std::vector<Index>& classes = lattice.classes();
  const Array<Real> scratch(width);
  for (Index r = rows.begin; r < rows.end; ++r) {
    Real* probabilities = gradients != nullptr ? gradients + (r * width) : scratch.data();
    if (!read_frame(backend, batch, r, classes, probabilities, lattice.emissions(r - rows.begin))) {
      return std::numeric_limits<double>::quiet_NaN();
    }
  }
  const double log_total = lattice.forward(gradients != nullptr);
  if (gradients == nullptr || log_total == kNever) return 0 - log_total;

  const Real scale = batch.norm_by_times ? 1 / static_cast<Real>(rows.size()) : 1;
  lattice.backward(log_total, [&](Index frame, const double* shares) {
    Real* gradient = gradients + ((rows.begin + frame) * width);
    const Real* input = batch.x + ((rows.begin + frame) * width);
    for (std::size_t i = 0; i < classes.size(); ++i) {
      if (shares[i] == 0) continue;
      const double divisor = batch.takes_logits ? 1 : input[classes[i]];
      gradient[classes[i]] -= static_cast<Real>(shares[i] / divisor);
    }
    if (scale != 1) std::for_each(gradient, gradient + width, [&](Real& g) { g *= scale; });
  });
  return 0 - log_total;
}

void ctc_cost(const CpuBackend& backend, const CtcBatch& batch, Real* costs, Real* gradients) {
  parallel_tasks(batch.frames.count, [&](Index sample) {
    costs[sample] = static_cast<Real>(cost_of(backend, batch, sample, gradients));
  });
}

}  // namespace

const CtcKernels* ctc_kernels(Isa isa) { return bind_kernels<CtcKernels, ctc_cost>(isa); }

}  // namespace sampan::cpu

#include "sampan/backend/crf.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "sampan/backend/cpu/backends.h"
#include "sampan/backend/cpu/viterbi.h"
#include "sampan/backend/elementwise.h"
#include "sampan/backend/parallel.h"
#include "sampan/base/thread_pool.h"

namespace sampan::cpu {
namespace {

// For each step, the forward pass keeps the tags' probabilities given the steps up to it (filtered)
// and their weights given only the steps before it (predicted). Both are zeros for a sample that
// needed logarithms.

// Scaling drops what falls below about 1e-38. While every predicted weight is above this floor,
// the paths that are lost so hold less than 1e-12 of any that remain, whatever comes later.
constexpr Real kLeastPredicted = 1e-13;

constexpr double kImpossible = -std::numeric_limits<double>::infinity();

// x[r][j] = exp(x[r][j] - shifts[r])
void exp_shifted(const Backend& backend, Real* x, const Real* shifts, Index rows, Index width) {
  static const ElementwiseProgram kExp{
      2,
      {{.opcode = Opcode::kSubtract, .a = 0, .b = 1},
       {.opcode = Opcode::kActivate, .a = 2, .activation = Activation::kExp}},
      {3}};
  const std::array<Operand, 2> inputs{{{x, Broadcast::kFull}, {shifts, Broadcast::kPerRow}}};
  backend.elementwise->run(kExp, inputs, {&x, 1}, rows, width);
}

// The weights, and the exponentials of the transitions over that of the largest.
class Chain {
 public:
  Chain(const Backend& backend, const CrfBatch& batch, bool backwards)
      : backend_(backend), weights_(batch.weights), tags_(batch.tags), factors_(tags_ * tags_) {
    const Real* transitions = from(0);
    shift_ = *std::max_element(transitions, transitions + factors_.size());
    if (backwards) {
      backend.matmul->transpose({transitions, tags_}, tags_, tags_, {factors_.data(), tags_});
    } else {
      std::copy_n(transitions, factors_.size(), factors_.data());
    }
    exp_shifted(backend, factors_.data(), &shift_, 1, factors_.size());
  }

  const Backend& backend() const { return backend_; }
  Index tags() const { return tags_; }
  const Real* start() const { return weights_ + (kCrfStartRow * tags_); }
  const Real* end() const { return weights_ + (kCrfEndRow * tags_); }
  const Real* from(Index tag) const { return weights_ + ((kCrfTransitionRow + tag) * tags_); }
  Real shift() const { return shift_; }
  Real factor(Index row, Index column) const { return factors_[(row * tags()) + column]; }

  // Carries weights one step along the chain.
  void carry(const Real* weights, Real* out) const {
    const std::array<Index, 2> all{0, tags()};
    backend_.rows->segment_sum({1, all.data()}, nullptr, weights, factors_.data(), tags(), false,
                               out);
  }

 private:
  const Backend& backend_;
  const Real* weights_;
  Index tags_;
  Array<Real> factors_;
  Real shift_ = 0;
};

// x = x * factors, scaled to a sum of 1. Returns the sum that it had.
Real multiply_and_normalise(const Backend& backend, Real* x, const Real* factors, Index count) {
  for (Index j = 0; j < count; ++j) x[j] *= factors[j];
  Real sum = 0;
  backend.rows->row_sums(x, 1, count, &sum);
  const Real scale = 1 / sum;
  for (Index j = 0; j < count; ++j) x[j] *= scale;
  return sum;
}

// The logarithm of the sum over all paths, or NaN if scaling cannot be trusted to find it.
double scaled_forward(const Chain& chain, const Real* scores, Index steps, Real* filtered,
                      Real* predicted) {
  const Index tags = chain.tags();
  std::copy_n(scores, steps * tags, filtered);
  Real* last = filtered + ((steps - 1) * tags);
  for (Index j = 0; j < tags; ++j) {
    filtered[j] += chain.start()[j];
    last[j] += chain.end()[j];
  }
  std::vector<Real> maxima(steps);
  std::vector<Index> columns(steps);
  chain.backend().rows->row_maxima(filtered, steps, tags, maxima.data(), columns.data());
  exp_shifted(chain.backend(), filtered, maxima.data(), steps, tags);

  std::fill_n(predicted, tags, 1);
  double total = static_cast<double>(steps - 1) * chain.shift();
  for (Index t = 0; t < steps; ++t, filtered += tags, predicted += tags) {
    if (t > 0) chain.carry(filtered - tags, predicted);
    int too_small = 0;
    for (Index j = 0; j < tags; ++j) too_small |= static_cast<int>(predicted[j] < kLeastPredicted);
    if (too_small != 0) return std::numeric_limits<double>::quiet_NaN();
    total += maxima[t];
    total += std::log(multiply_and_normalise(chain.backend(), filtered, predicted, tags));
  }
  return total;
}

// Writes each step's marginals, and in row t of `ratios` those of step t + 1 over its predicted
// weights. The marginal of the pair (i, j) is then filtered[t][i] * factor(i, j) * ratios[t][j].
void scaled_backward(const Chain& reversed, const Real* filtered, const Real* predicted,
                     Index steps, Real scale, Real* marginals, Real* ratios) {
  const Index tags = reversed.tags();
  Index at = (steps - 1) * tags;
  std::copy_n(filtered + at, tags, marginals + at);
  for (; at > 0; at -= tags) {
    Real* ratio = ratios + at - tags;
    for (Index j = 0; j < tags; ++j) ratio[j] = marginals[at + j] / predicted[at + j];
    reversed.carry(ratio, marginals + at - tags);
    // Their sum is 1 already, but rounding would drift over a long sequence.
    multiply_and_normalise(reversed.backend(), marginals + at - tags, filtered + at - tags, tags);
  }
  for (Index i = 0; i < steps * tags; ++i) {
    marginals[i] *= scale;
    ratios[i] *= scale;
  }
}

template <class Term>
double log_sum_exp(Index count, const Term& term) {
  double largest = kImpossible;
  for (Index i = 0; i < count; ++i) {
    if (!(term(i) <= largest)) largest = term(i);
    if (std::isnan(largest)) return largest;
  }
  if (largest == kImpossible) return largest;
  double sum = 0;
  for (Index i = 0; i < count; ++i) sum += std::exp(term(i) - largest);
  return largest + std::log(sum);
}

// The same sums in logarithms: slow, and right for any scores.
class LogLattice {
 public:
  LogLattice(const Chain& chain, const Real* scores, Index steps)
      : chain_(chain), tags_(chain.tags()), steps_(steps), filtered_(steps * tags_) {
    for (Index t = 0; t < steps; ++t) {
      double* row = &filtered_[t * tags_];
      for (Index j = 0; j < tags_; ++j) {
        row[j] = (t == 0 ? chain.start()[j] : arriving(t, j)) + scores[(t * tags_) + j];
        if (t == steps - 1) row[j] += chain.end()[j];
      }
      const double sum = log_sum_exp(tags_, [&](Index j) { return row[j]; });
      for (Index j = 0; j < tags_; ++j) row[j] -= sum;
      total_ += sum;
    }
  }

  double total() const { return total_; }

  // Writes `scale` times each step's marginals, and adds those of the transitions to `pairs`.
  void backward(Real scale, Real* marginals, double* pairs) const {
    std::vector<double> now(tags_);
    for (Index j = 0; j < tags_; ++j) now[j] = scale * std::exp(filtered(steps_ - 1, j));
    for (Index t = steps_ - 1; t >= 0; --t) {
      std::vector<double> before(tags_);
      for (Index j = 0; j < tags_; ++j) {
        marginals[(t * tags_) + j] = static_cast<Real>(now[j]);
        if (t == 0 || now[j] == 0) continue;
        const double all = arriving(t, j);
        for (Index i = 0; i < tags_; ++i) {
          const double pair = now[j] * std::exp(filtered(t - 1, i) + chain_.from(i)[j] - all);
          before[i] += pair;
          pairs[(i * tags_) + j] += pair;
        }
      }
      now = std::move(before);
    }
  }

 private:
  double filtered(Index step, Index tag) const { return filtered_[(step * tags_) + tag]; }
  double arriving(Index step, Index tag) const {
    return log_sum_exp(tags_, [&](Index i) { return filtered(step - 1, i) + chain_.from(i)[tag]; });
  }

  const Chain& chain_;
  Index tags_;
  Index steps_;
  Array<double> filtered_;
  double total_ = 0;
};

double label_score(const CrfBatch& batch, const Chain& chain, const Index* labels, Range rows) {
  double score = 0;
  for (Index r = rows.begin; r < rows.end; ++r) {
    score += (r == rows.begin ? chain.start() : chain.from(labels[r - 1]))[labels[r]];
    score += batch.scores[(r * batch.tags) + labels[r]];
  }
  return score + chain.end()[labels[rows.end - 1]];
}

Index step_cost(Index tags) { return tags * (8 + (tags / 4)); }

Index row_count(Segments samples) { return samples.starts[samples.count] - samples.starts[0]; }

// The samples that begin in `part`, which counts from the first row. Threads that split the rows so
// get equal work from unequal samples.
Range samples_in(Segments samples, Range part) {
  const auto find = [&](Index row) {
    const Index* const starts = samples.starts;
    return std::lower_bound(starts, starts + samples.count, starts[0] + row) - starts;
  };
  return {find(part.begin), find(part.end)};
}

void crf_cost(const CpuBackend& backend, const CrfBatch& batch, const Index* labels, Real* costs) {
  std::fill_n(costs, batch.samples.count, 0);
  const Chain chain(backend, batch, false);
  parallel_ranges(row_count(batch.samples), step_cost(batch.tags), [&](Range part) {
    const Range own = samples_in(batch.samples, part);
    for (Index sample = own.begin; sample < own.end; ++sample) {
      const Range rows = batch.samples[sample];
      if (rows.empty()) continue;
      const Index at = rows.begin * batch.tags;
      double total = scaled_forward(chain, batch.scores + at, rows.size(), batch.filtered + at,
                                    batch.predicted + at);
      if (!std::isfinite(total)) {
        total = LogLattice(chain, batch.scores + at, rows.size()).total();
        std::fill_n(batch.filtered + at, rows.size() * batch.tags, 0);
        std::fill_n(batch.predicted + at, rows.size() * batch.tags, 0);
      }
      costs[sample] = static_cast<Real>(total - label_score(batch, chain, labels, rows));
    }
  });
}

// Gives the scores' gradient of these samples, and sets `dw` to their part of the weights'.
void backward_part(const CpuBackend& backend, const CrfBatch& batch, const Chain& reversed,
                   const Index* labels, const Real* d_costs, Range samples, Real* dx, Real* dw) {
  const Index tags = batch.tags;
  const Range all{batch.samples.starts[samples.begin], batch.samples.starts[samples.end]};
  const auto ratios = Array<Real>::filled(all.size() * tags, 0);
  const auto sums = Array<double>::filled((kCrfTransitionRow + tags) * tags, 0);
  double* pairs = &sums[kCrfTransitionRow * tags];

  for (Index sample = samples.begin; sample < samples.end; ++sample) {
    const Range rows = batch.samples[sample];
    if (rows.empty()) continue;
    const Real scale = d_costs[sample];
    const Index at = rows.begin * tags;
    if (batch.predicted[at] == 0) {
      LogLattice(reversed, batch.scores + at, rows.size()).backward(scale, dx + at, pairs);
    } else {
      scaled_backward(reversed, batch.filtered + at, batch.predicted + at, rows.size(), scale,
                      dx + at, &ratios[(rows.begin - all.begin) * tags]);
    }
    for (Index r = rows.begin; r < rows.end; ++r) {
      dx[(r * tags) + labels[r]] -= scale;
      if (r > rows.begin) pairs[(labels[r - 1] * tags) + labels[r]] -= scale;
    }
    for (Index j = 0; j < tags; ++j) {
      sums[(kCrfStartRow * tags) + j] += dx[at + j];
      sums[(kCrfEndRow * tags) + j] += dx[((rows.end - 1) * tags) + j];
    }
  }

  // Block by block, so that a long sequence is summed in double precision.
  constexpr Index kBlock = 1024;
  for (Index r = all.begin; r < all.end; r += kBlock) {
    backend.micro.matmul->multiply_transposed({.rows = tags,
                                               .columns = tags,
                                               .inner = std::min(kBlock, all.end - r),
                                               .a = {batch.filtered + (r * tags), tags},
                                               .b = {&ratios[(r - all.begin) * tags], tags},
                                               .out = {dw, tags}});
    for (Index i = 0; i < tags; ++i) {
      for (Index j = 0; j < tags; ++j) {
        pairs[(i * tags) + j] += dw[(i * tags) + j] * reversed.factor(j, i);
      }
    }
  }
  std::transform(sums.begin(), sums.end(), dw, [](double sum) { return static_cast<Real>(sum); });
}

void crf_gradient(const CpuBackend& backend, const CrfBatch& batch, const Index* labels,
                  const Real* d_costs, Real* d_scores, Real* d_weights) {
  const Chain reversed(backend, batch, true);
  const auto size = static_cast<std::size_t>((kCrfTransitionRow + batch.tags) * batch.tags);
  sum_over_rows(backend, row_count(batch.samples), step_cost(batch.tags), {d_weights, size},
                [&](Range part, Real* sums) {
                  backward_part(backend, batch, reversed, labels, d_costs,
                                samples_in(batch.samples, part), d_scores, sums);
                });
}

}  // namespace

const CrfKernels* crf_kernels(Isa isa) {
  return bind_kernels<CrfKernels, crf_cost, crf_gradient, viterbi>(isa);
}

}  // namespace sampan::cpu

#include "sampan/ops/structured/crf.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "sampan/backend/device_batch.h"
#include "sampan/backend/elementwise.h"
#include "sampan/backend/rows.h"
#include "sampan/base/thread_pool.h"
#include "sampan/graph/simple_host_op.h"
#include "sampan/ops/core/matmul.h"

namespace sampan::ops {
namespace {

constexpr int kScores = 0, kLabels = 1, kWeights = 2;
// For each step, the tags' probabilities given the steps up to it (filtered), and their weights
// given only the steps before it (predicted). For each sample, whether it needed logarithms.
constexpr int kCost = 0, kFiltered = 1, kPredicted = 2, kInLogs = 3;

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
  Chain(const Backend& backend, const Value& weights, bool backwards)
      : backend_(backend), weights_(weights), factors_(weights.width * weights.width) {
    const Index tags = weights.width;
    const Real* transitions = from(0);
    shift_ = *std::max_element(transitions, transitions + factors_.size());
    if (backwards) {
      backend.matmul->transpose({transitions, tags}, tags, tags, {factors_.data(), tags});
    } else {
      std::copy_n(transitions, factors_.size(), factors_.data());
    }
    exp_shifted(backend, factors_.data(), &shift_, 1, factors_.size());
  }

  const Backend& backend() const { return backend_; }
  Index tags() const { return weights_.width; }
  const Real* start() const { return weights_.row(kCrfStartRow); }
  const Real* end() const { return weights_.row(kCrfEndRow); }
  const Real* from(Index tag) const { return weights_.row(kCrfTransitionRow + tag); }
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
  const Value& weights_;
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

double label_score(const Call& call, const Chain& chain, Range rows) {
  const Array<Index>& labels = call.in(kLabels).ids;
  double score = 0;
  for (Index r = rows.begin; r < rows.end; ++r) {
    call.check_id(kLabels, r, labels[r], chain.tags());
    score += (r == rows.begin ? chain.start() : chain.from(labels[r - 1]))[labels[r]];
    score += call.in(kScores).row(r)[labels[r]];
  }
  return score + chain.end()[labels[rows.end - 1]];
}

Index step_cost(Index tags) { return tags * (8 + (tags / 4)); }

// Calls each(sample, its rows) for the samples whose first row lies in `part`. Threads that split
// the rows so get equal work from unequal samples.
void for_each_sample(const Structure& structure, Range part, FunctionRef<void(Index, Range)> each) {
  const std::vector<Index>& starts = structure.starts();
  Index sample = std::lower_bound(starts.begin(), starts.end(), part.begin) - starts.begin();
  for (; sample < structure.samples() && starts[sample] < part.end; ++sample) {
    if (!structure.rows_of(sample).empty()) each(sample, structure.rows_of(sample));
  }
}

// Gives the scores' gradient of these samples, and sets `dw` to their share of the weights'.
void backward_part(const GradientCall& call, const Chain& reversed, Range part, const Value& dx,
                   Real* dw) {
  const Index tags = reversed.tags();
  const Array<Index>& labels = call.in(kLabels).ids;
  const Value& filtered = call.out(kFiltered);
  const std::vector<Index>& starts = filtered.structure->starts();
  const Range all{*std::lower_bound(starts.begin(), starts.end(), part.begin),
                  *std::lower_bound(starts.begin(), starts.end(), part.end)};
  const auto ratios = Array<Real>::filled(all.size() * tags, 0);
  const auto sums = Array<double>::filled(call.in(kWeights).size(), 0);
  double* pairs = &sums[kCrfTransitionRow * tags];

  for_each_sample(*filtered.structure, part, [&](Index sample, Range rows) {
    const Real scale = *call.dy(kCost)->row(sample);
    if (call.out(kInLogs).ids[sample] != 0) {
      LogLattice(reversed, call.in(kScores).row(rows.begin), rows.size())
          .backward(scale, dx.row(rows.begin), pairs);
    } else {
      scaled_backward(reversed, filtered.row(rows.begin), call.out(kPredicted).row(rows.begin),
                      rows.size(), scale, dx.row(rows.begin),
                      &ratios[(rows.begin - all.begin) * tags]);
    }
    for (Index r = rows.begin; r < rows.end; ++r) {
      dx.row(r)[labels[r]] -= scale;
      if (r > rows.begin) pairs[(labels[r - 1] * tags) + labels[r]] -= scale;
    }
    for (Index j = 0; j < tags; ++j) {
      sums[(kCrfStartRow * tags) + j] += dx.row(rows.begin)[j];
      sums[(kCrfEndRow * tags) + j] += dx.row(rows.end - 1)[j];
    }
  });

  // Block by block, so that a long sequence is summed in double precision.
  constexpr Index kBlock = 1024;
  for (Index r = all.begin; r < all.end; r += kBlock) {
    reversed.backend().matmul->multiply_transposed({.rows = tags,
                                                    .columns = tags,
                                                    .inner = std::min(kBlock, all.end - r),
                                                    .a = {filtered.row(r), tags},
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

CrfBatch crf_batch(const Call& call) {
  const Value& scores = call.in(kScores);
  const Structure& samples = *scores.structure;
  return {{samples.samples(), samples.starts().data()},
          scores.width,
          scores.row(0),
          call.in(kWeights).row(0)};
}

// A GPU keeps nothing for the backward pass, so the other outputs have no columns.
void cost_on_gpu(const Call& call) {
  const Value& scores = call.in(kScores);
  const Array<Index>& labels = call.in(kLabels).ids;
  for (Index r = 0; r < scores.rows; ++r) call.check_id(kLabels, r, labels[r], scores.width);
  for (const int unused : {kFiltered, kPredicted, kInLogs}) call.out(unused).width = 0;
  call.allocate();
  call.gpu()->lattices->crf_cost(crf_batch(call), labels.data(), call.out(kCost).row(0));
}

class CrfOp final : public SimpleHostOp {
 public:
  CrfOp() : SimpleHostOp("crf") {}

  void compute(Call& call) const override {
    const Value& scores = call.in(kScores);
    call.check_width(kScores, call.in(kWeights).width);
    call.check_aligned();
    const StructurePtr samples = scores.structure->collapsed();
    Value& cost = call.out(kCost) = Value::dense(samples, 1);
    Value& in_logs = call.out(kInLogs) = Value::id_column(samples);
    const Value& filtered = call.out(kFiltered) = scores.dense_like();
    const Value& predicted = call.out(kPredicted) = scores.dense_like();
    if (call.gpu() != nullptr) {
      cost_on_gpu(call);
      return;
    }
    call.allocate();
    std::fill_n(cost.row(0), cost.rows, 0);
    std::fill_n(in_logs.ids.data(), in_logs.rows, 0);

    const Chain chain(call.backend(), call.in(kWeights), false);
    parallel_ranges(scores.rows, step_cost(scores.width), [&](Range part) {
      for_each_sample(*scores.structure, part, [&](Index sample, Range rows) {
        const double labelled = label_score(call, chain, rows);
        double total = scaled_forward(chain, scores.row(rows.begin), rows.size(),
                                      filtered.row(rows.begin), predicted.row(rows.begin));
        if (!std::isfinite(total)) {
          total = LogLattice(chain, scores.row(rows.begin), rows.size()).total();
          in_logs.ids[sample] = 1;
          std::fill_n(filtered.row(rows.begin), rows.size() * scores.width, 0);
          std::fill_n(predicted.row(rows.begin), rows.size() * scores.width, 0);
        }
        *cost.row(sample) = static_cast<Real>(total - labelled);
      });
    });
  }

  void backward(const GradientCall& call) const override {
    const Backend& backend = call.call().backend();
    const auto wanted_or_scratch = [&](int input) {
      Value result = call.dx(input) != nullptr ? *call.dx(input) : call.in(input).dense_like();
      result.allocate();
      return result;
    };
    const Value dx = wanted_or_scratch(kScores);
    const Value dw = wanted_or_scratch(kWeights);
    if (const GpuModule* gpu = call.call().gpu()) {
      gpu->lattices->crf_gradient(crf_batch(call.call()), call.in(kLabels).ids.data(),
                                  call.dy(kCost)->row(0), dx.row(0), dw.row(0));
      return;
    }
    const Chain reversed(backend, call.in(kWeights), true);
    sum_over_rows(backend, dx.rows, step_cost(dx.width),
                  {dw.row(0), static_cast<std::size_t>(dw.size())},
                  [&](Range part, Real* sums) { backward_part(call, reversed, part, dx, sums); });
  }

  bool runs_on_gpu() const override { return true; }
};

}  // namespace

Var crf_cost(Var scores, Var labels, Var weights) {
  const Type time_major = rows_like(scores, weights.width());
  return scores.graph->add(
      std::make_unique<CrfOp>(), {scores, labels, weights},
      {per_sample(scores, 1), time_major, time_major, per_sample(scores, 1, Kind::kIds)})[kCost];
}

}  // namespace sampan::ops

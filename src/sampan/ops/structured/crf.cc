#include "sampan/ops/structured/crf.h"

#include <limits>

#include "sampan/base/error.h"
#include "sampan/graph/op.h"

namespace sampan::ops {
namespace {

// The first inputs of the cost and of its gradient.
constexpr int kScores = 0, kLabels = 1, kWeights = 2;

CrfBatch crf_batch(const Value& scores, const Value& weights, Range samples) {
  return {{samples.size(), scores.structure->starts().data() + samples.begin},
          scores.width,
          scores.row(0),
          weights.row(0)};
}

CrfBatch crf_batch(const Call& call, const Value& filtered, const Value& predicted) {
  const Value& scores = call.in(kScores);
  CrfBatch batch = crf_batch(scores, call.in(kWeights), {0, scores.structure->samples()});
  batch.filtered = filtered.row(0);
  batch.predicted = predicted.row(0);
  return batch;
}

// Outputs: the gradients of the scores and of the weights.
class CrfGradientOp final : public Op {
 public:
  CrfGradientOp() : Op("crf_gradient") {}

  void compute(Call& call) const override {
    call.out(0) = call.in(kScores).dense_like();
    call.out(1) = call.in(kWeights).dense_like();
    call.allocate();
    call.backend().crf->gradient(crf_batch(call, call.in(kFiltered), call.in(kPredicted)),
                                 call.in(kLabels).ids.data(), call.in(kDy).row(0),
                                 call.out(0).row(0), call.out(1).row(0));
  }

 private:
  static constexpr int kFiltered = 3, kPredicted = 4, kDy = 5;
};

// Outputs: the costs, and the two arrays that the gradient needs.
class CrfOp final : public Op {
 public:
  CrfOp() : Op("crf") {}

  void compute(Call& call) const override {
    const Value& scores = call.in(kScores);
    const Array<Index>& labels = call.in(kLabels).ids;
    call.check_width(kScores, call.in(kWeights).width);
    call.check_aligned();
    for (Index r = 0; r < scores.rows; ++r) call.check_id(kLabels, r, labels[r], scores.width);
    call.out(0) = Value::dense(scores.structure->collapsed(), 1);
    call.out(1) = call.out(2) = scores.dense_like();
    call.allocate();
    call.backend().crf->cost(crf_batch(call, call.out(1), call.out(2)), labels.data(),
                             call.out(0).row(0));
  }

  void gradient(Backward& backward) const override {
    const Var scores = backward.in(kScores);
    const Var weights = backward.in(kWeights);
    const std::vector<Var> results = scores.graph->add(
        std::make_unique<CrfGradientOp>(),
        {scores, backward.in(kLabels), weights, backward.out(1), backward.out(2), backward.d(0)},
        {rows_like(scores, scores.width()), rows_like(weights, weights.width())});
    backward.add(kScores, results[0]);
    backward.add(kWeights, results[1]);
  }
};

// Inputs: the scores, the weights.
class BestPathOp final : public RangeOp {
 public:
  explicit BestPathOp(CrfConstraints constraints)
      : RangeOp("crf_best_path", Split::kSamples, {.differentiable = false}),
        constraints_(std::move(constraints)) {}

  void shape(Call& call) const override {
    call.check_width(0, call.in(1).width);
    call.out() = Value::id_column(call.in(0).structure);
    call.check_no_nan(1, {0, call.in(1).rows});
    call.prepared = {with_forbidden_ends(call.in(1)).reals};
  }

  void run(const Call& call, Range samples) const override {
    const Value& scores = call.in(0);
    const Range rows = scores.structure->rows_of(samples);
    const Array<Index>& path = call.out().ids;
    call.check_no_nan(0, rows);
    CrfBatch batch = crf_batch(scores, call.in(1), samples);
    batch.weights = call.prepared[0].data();
    const std::vector<Index>& allowed = constraints_.allowed;
    call.backend().crf->best_path(batch, allowed.empty() ? nullptr : allowed.data(), path.data());
    for (Index r = rows.begin; r < rows.end; ++r) {
      if (path[r] >= 0) continue;
      const std::string sample = text(call.title(), ": sample ", scores.batch_sample(r));
      if (path[r] == kInfinitePath) {
        throw NumericError(text(sample, " has a path with an infinite score, so none is best"));
      }
      const Range own = scores.structure->rows_of(scores.structure->sample_of(r));
      throw DataError(text(sample, " has ", own.size(),
                           " steps, but no permitted path of tags reaches step ", r - own.begin,
                           " (counting from 0); see `allowed`, `first` and `last`"));
    }
  }
  OpAttributes attributes() const override {
    return {{"allowed", constraints_.allowed},
            {"first", constraints_.first},
            {"last", constraints_.last}};
  }

 private:
  Index effort() const override { return 8; }

  Value with_forbidden_ends(const Value& weights) const {
    if (constraints_.first.empty() && constraints_.last.empty()) return weights;
    std::vector<Real> penalties(weights.size());
    const auto forbid = [&](Index row, const std::vector<Index>& permitted) {
      for (Index tag = 0; tag < std::ssize(permitted); ++tag) {
        if (permitted[tag] != 0) continue;
        penalties[(row * weights.width) + tag] = -std::numeric_limits<Real>::infinity();
      }
    };
    forbid(kCrfStartRow, constraints_.first);
    forbid(kCrfEndRow, constraints_.last);
    Value term = weights.dense_like();
    term.reals = Array<Real>::copy_of(penalties);
    return sum({weights, term});
  }

  CrfConstraints constraints_;
};

class MistakesOp final : public RangeOp {
 public:
  explicit MistakesOp(Index tags)
      : RangeOp("crf_mistakes", Split::kRows, {.row_wise = true, .differentiable = false}),
        tags_(tags) {}

  void shape(Call& call) const override {
    call.check_aligned();
    call.out() = Value::dense(call.in(0).structure, 1);
  }

  void run(const Call& call, Range rows) const override {
    std::vector<Real> mistakes(rows.size());
    for (Index r = rows.begin; r < rows.end; ++r) {
      call.check_id(1, r, call.in(1).ids[r], tags_);
      mistakes[r - rows.begin] = call.in(0).ids[r] == call.in(1).ids[r] ? 0 : 1;
    }
    put_reals(mistakes, call.out().row(rows.begin));
  }

 private:
  Index tags_;
};

}  // namespace

Var crf_cost(Var scores, Var labels, Var weights) {
  const Type kept = rows_like(scores, weights.width());
  return scores.graph->add(std::make_unique<CrfOp>(), {scores, labels, weights},
                           {per_sample(scores, 1), kept, kept})[0];
}

Var crf_mistakes(Var path, Var labels, Index tags) {
  return emit(std::make_unique<MistakesOp>(tags), {path, labels}, rows_like(path, 1));
}

Var crf_best_path(Var scores, Var weights, CrfConstraints constraints) {
  return emit(std::make_unique<BestPathOp>(std::move(constraints)), {scores, weights},
              rows_like(scores, 1, Kind::kIds));
}

}  // namespace sampan::ops

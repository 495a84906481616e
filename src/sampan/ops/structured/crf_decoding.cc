#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "sampan/backend/device_batch.h"
#include "sampan/backend/rows.h"
#include "sampan/base/error.h"
#include "sampan/graph/op.h"
#include "sampan/graph/transfer.h"
#include "sampan/ops/structured/crf.h"

namespace sampan::ops {
namespace {

constexpr Real kForbidden = -std::numeric_limits<Real>::infinity();
// Rows of transitions are padded to whole blocks, which compilers turn into vector code.
constexpr Index kBlock = 8;

Index padded(Index tags) { return divide_up(tags, kBlock) * kBlock; }

// best[j] = the largest of before[i] + transitions[i][j]
void best_arrivals(const Real* before, const Real* transitions, Index tags, Real* best) {
  const Index stride = padded(tags);
  for (Index first = 0; first < tags; first += kBlock) {
    std::array<Real, kBlock> block;
    block.fill(kForbidden);
    for (Index i = 0; i < tags; ++i) {
      const Real* row = transitions + (i * stride) + first;
      for (Index j = 0; j < kBlock; ++j) block[j] = std::max(block[j], before[i] + row[j]);
    }
    std::copy_n(block.begin(), std::min(kBlock, tags - first), best + first);
  }
}

// Inputs: the scores, the weights.
class BestPathOp final : public RangeOp {
 public:
  explicit BestPathOp(std::vector<Index> allowed)
      : RangeOp("crf_best_path", Split::kSamples, {.differentiable = false}),
        allowed_(std::move(allowed)) {}

  void shape(Call& call) const override {
    const Value& weights = call.in(1);
    const Index tags = weights.width;
    call.check_width(0, tags);
    call.out() = Value::id_column(call.in(0).structure);
    call.check_no_nan(1, {0, weights.rows});
    if (call.gpu() != nullptr) return;
    const auto transitions = Array<Real>::filled(tags * padded(tags), kForbidden);
    for (Index i = 0; i < tags; ++i) {
      for (Index j = 0; j < tags; ++j) {
        if (!allowed_.empty() && allowed_[(i * tags) + j] == 0) continue;
        transitions[(i * padded(tags)) + j] = weights.row(kCrfTransitionRow + i)[j];
      }
    }
    call.prepared = {transitions};
  }

  void run(const Call& call, Range samples) const override {
    call.check_no_nan(0, call.in(0).structure->rows_of(samples));
    if (call.gpu() != nullptr) {
      run_on_gpu(call, samples);
      return;
    }
    std::vector<Real> best;
    for (Index sample = samples.begin; sample < samples.end; ++sample) {
      const Range rows = call.in(0).structure->rows_of(sample);
      if (rows.empty()) continue;
      best.resize(rows.size() * call.in(0).width);
      const Index last = search(call, rows, best.data());
      trace_back(call, rows, best.data(), last);
    }
  }

  bool runs_on_gpu() const override { return true; }

 private:
  Index effort() const override { return 8; }

  void run_on_gpu(const Call& call, Range samples) const {
    const Value& scores = call.in(0);
    const CrfBatch batch{{samples.size(), scores.structure->starts().data() + samples.begin},
                         scores.width,
                         scores.row(0),
                         call.in(1).row(0)};
    if (call.gpu()->lattices->crf_best_path(batch, allowed_.empty() ? nullptr : allowed_.data(),
                                            call.out().ids.data()))
      return;
    // The CPU finds the sample and the step that no path reaches.
    Value unused;
    Call again{
        .context = call.context, .node = call.node, .inputs = call.inputs, .outputs = {&unused}};
    compute_on_host(again);
    throw DataError(text(call.title(), ": a sample has no permitted path of tags; see `allowed`"));
  }

  // For each step and tag, the score of the best path to it, less the step's best, which keeps
  // long sequences precise. Returns the last tag of the best path.
  static Index search(const Call& call, Range rows, Real* best) {
    const Value& scores = call.in(0);
    const Value& weights = call.in(1);
    const Index tags = scores.width;
    Index winner = 0;
    std::copy_n(weights.row(kCrfStartRow), tags, best);
    for (Index r = rows.begin; r < rows.end; ++r, best += tags) {
      if (r > rows.begin) best_arrivals(best - tags, call.prepared[0].data(), tags, best);
      const Real* own = scores.row(r);
      for (Index j = 0; j < tags; ++j) best[j] += own[j];
      if (r == rows.end - 1) {
        for (Index j = 0; j < tags; ++j) best[j] += weights.row(kCrfEndRow)[j];
      }
      Real top = 0;
      call.backend().rows->row_maxima(best, 1, tags, &top, &winner);
      if (top == kForbidden) {
        throw DataError(text(call.title(), ": sample ", scores.batch_sample(r), " has ",
                             rows.size(), " steps, but no permitted path of tags reaches step ",
                             r - rows.begin, " (counting from 0); see `allowed`"));
      }
      if (!std::isfinite(top)) {
        throw NumericError(text(call.title(), ": sample ", scores.batch_sample(r),
                                " has a path with an infinite score, so none is best"));
      }
      for (Index j = 0; j < tags; ++j) best[j] -= top;
    }
    return winner;
  }

  static void trace_back(const Call& call, Range rows, const Real* best, Index last) {
    const Index tags = call.in(0).width;
    const Array<Index>& path = call.out().ids;
    path[rows.end - 1] = last;
    for (Index r = rows.end - 2; r >= rows.begin; --r) {
      const Real* before = best + ((r - rows.begin) * tags);
      const Real* into = call.prepared[0].data() + path[r + 1];
      Real top = kForbidden;
      Index winner = 0;
      for (Index i = 0; i < tags; ++i) {
        const Real score = before[i] + into[i * padded(tags)];
        winner = score > top ? i : winner;
        top = std::max(top, score);
      }
      path[r] = winner;
    }
  }

  std::vector<Index> allowed_;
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

  bool runs_on_gpu() const override { return true; }

 private:
  Index tags_;
};

}  // namespace

Var crf_mistakes(Var path, Var labels, Index tags) {
  return emit(std::make_unique<MistakesOp>(tags), {path, labels}, rows_like(path, 1));
}

Var crf_best_path(Var scores, Var weights, std::vector<Index> allowed) {
  return emit(std::make_unique<BestPathOp>(std::move(allowed)), {scores, weights},
              rows_like(scores, 1, Kind::kIds));
}

}  // namespace sampan::ops

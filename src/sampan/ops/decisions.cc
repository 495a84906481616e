#include "sampan/ops/decisions.h"

#include <algorithm>

#include "sampan/backend/rows.h"
#include "sampan/graph/op.h"

namespace sampan::ops {
namespace {

constexpr Traits kDecision{.row_wise = true, .differentiable = false};

class RowMaximumOp final : public RangeOp {
 public:
  RowMaximumOp() : RangeOp("row_maximum", Split::kRows, kDecision) {}

  void shape(Call& call) const override {
    call.out(0) = Value::id_column(call.in(0).structure);
    call.out(1) = Value::dense(call.in(0).structure, 1);
  }

  void run(const Call& call, Range rows) const override {
    call.backend().rows->row_maxima(call.in(0).row(rows.begin), rows.size(), call.in(0).width,
                                    call.out(1).row(rows.begin),
                                    call.out(0).ids.data() + rows.begin);
  }

  bool runs_on_gpu() const override { return true; }
};

class EqualsIdOp final : public RangeOp {
 public:
  explicit EqualsIdOp(Index id) : RangeOp("equals_id", Split::kRows, kDecision), id_(id) {}

  void shape(Call& call) const override { call.out() = Value::id_column(call.in(0).structure); }

  void run(const Call& call, Range rows) const override {
    for (Index r = rows.begin; r < rows.end; ++r) {
      call.out().ids[r] = call.in(0).ids[r] == id_ ? 1 : 0;
    }
  }

  bool runs_on_gpu() const override { return true; }

 private:
  Index id_;
};

class MissesOp final : public RangeOp {
 public:
  explicit MissesOp(Index top_k) : RangeOp("misses", Split::kRows, kDecision), top_k_(top_k) {}

  void shape(Call& call) const override {
    call.check_aligned();
    call.out() = Value::dense(call.in(0).structure, 1);
  }

  void run(const Call& call, Range rows) const override {
    if (call.gpu() != nullptr) {
      compare_maxima(call, rows);
      return;
    }
    const Value& scores = call.in(0);
    for (Index r = rows.begin; r < rows.end; ++r) {
      const Index label = call.in(1).ids[r];
      call.check_id(1, r, label, scores.width);
      *call.out().row(r) = hits(call, scores.row(r), label) ? 0 : 1;
    }
  }

  bool runs_on_gpu() const override { return top_k_ == 1; }

 private:
  // Only the columns of the maxima come back from a GPU.
  static void compare_maxima(const Call& call, Range rows) {
    const Value& scores = call.in(0);
    Real* const out = call.out().row(rows.begin);
    std::vector<Index> best(rows.size());
    call.backend().rows->row_maxima(scores.row(rows.begin), rows.size(), scores.width, out,
                                    best.data());
    std::vector<Real> missed;
    for (Index r = rows.begin; r < rows.end; ++r) {
      const Index label = call.in(1).ids[r];
      call.check_id(1, r, label, scores.width);
      missed.push_back(best[r - rows.begin] == label ? 0 : 1);
    }
    put_reals(missed, out);
  }

  // Lower columns win ties.
  bool hits(const Call& call, const Real* row, Index label) const {
    const Index width = call.in(0).width;
    if (top_k_ == 1) {
      Real maximum = 0;
      Index best = 0;
      call.backend().rows->row_maxima(row, 1, width, &maximum, &best);
      return best == label;
    }
    const Real own = row[label];
    return std::count_if(row, row + label, [&](Real score) { return score >= own; }) +
               std::count_if(row + label, row + width, [&](Real score) { return score > own; }) <
           top_k_;
  }

  Index top_k_;
};

}  // namespace

Maximum row_maximum(Var x) {
  const std::vector<Var> results = x.graph->add(std::make_unique<RowMaximumOp>(), {x},
                                                {rows_like(x, 1, Kind::kIds), rows_like(x, 1)});
  return {results[0], results[1]};
}

Var equals_id(Var ids, Index id) {
  return emit(std::make_unique<EqualsIdOp>(id), {ids}, ids.type());
}

Var misses(Var scores, Var labels, Index top_k) {
  return emit(std::make_unique<MissesOp>(top_k), {scores, labels}, rows_like(scores, 1));
}

}  // namespace sampan::ops

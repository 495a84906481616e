#include "sampan/ops/core/argmax.h"

#include <algorithm>
#include <cmath>

#include "sampan/backend/elementwise.h"
#include "sampan/backend/rows.h"
#include "sampan/graph/op.h"

namespace sampan::ops {
namespace {

constexpr Traits kChoice{.row_wise = true, .differentiable = false};

// A NaN wins, so the maxima show whether the scores need a look.
void check_maxima(const Call& call, Range rows, const Real* maxima) {
  if (!std::isfinite(call.backend().elementwise->largest_magnitude(maxima, rows.size()))) {
    call.check_no_nan(0, rows);
  }
}

class RowMaximumOp final : public RangeOp {
 public:
  RowMaximumOp() : RangeOp("row_maximum", Split::kRows, kChoice) {}

  void shape(Call& call) const override {
    call.out(0) = Value::id_column(call.in(0).structure);
    call.out(1) = Value::dense(call.in(0).structure, 1);
  }

  void run(const Call& call, Range rows) const override {
    call.backend().rows->row_maxima(call.in(0).row(rows.begin), rows.size(), call.in(0).width,
                                    call.out(1).row(rows.begin),
                                    call.out(0).ids.data() + rows.begin);
    check_maxima(call, rows, call.out(1).row(rows.begin));
  }
};

class EqualsIdOp final : public RangeOp {
 public:
  explicit EqualsIdOp(Index id) : RangeOp("equals_id", Split::kRows, kChoice), id_(id) {}

  void shape(Call& call) const override { call.out() = Value::id_column(call.in(0).structure); }

  void run(const Call& call, Range rows) const override {
    for (Index r = rows.begin; r < rows.end; ++r) {
      call.out().ids[r] = call.in(0).ids[r] == id_ ? 1 : 0;
    }
  }
  OpAttributes attributes() const override { return {{"id", id_}}; }

 private:
  Index id_;
};

class MissesOp final : public RangeOp {
 public:
  explicit MissesOp(Index top_k)
      : RangeOp("misses", Split::kRows,
                {.row_wise = true, .differentiable = false, .host_memory = top_k != 1}),
        top_k_(top_k) {}

  void shape(Call& call) const override {
    call.check_aligned();
    call.out() = Value::dense(call.in(0).structure, 1);
  }

  void run(const Call& call, Range rows) const override {
    const Array<Index>& labels = call.in(1).ids;
    for (Index r = rows.begin; r < rows.end; ++r) call.check_id(1, r, labels[r], call.in(0).width);
    if (top_k_ == 1) {
      compare_maxima(call, rows);
      return;
    }
    call.check_no_nan(0, rows);
    for (Index r = rows.begin; r < rows.end; ++r) {
      *call.out().row(r) = hits(call.in(0), r, labels[r]) ? 0 : 1;
    }
  }

 private:
  // Only the argmax indices come to the host.
  static void compare_maxima(const Call& call, Range rows) {
    const Value& scores = call.in(0);
    Real* const out = call.out().row(rows.begin);
    std::vector<Index> best(rows.size());
    call.backend().rows->row_maxima(scores.row(rows.begin), rows.size(), scores.width, out,
                                    best.data());
    check_maxima(call, rows, out);
    std::vector<Real> missed(rows.size());
    for (Index i = 0; i < rows.size(); ++i) {
      missed[i] = best[i] == call.in(1).ids[rows.begin + i] ? 0 : 1;
    }
    put_reals(missed, out);
  }

  // Lower columns win ties.
  bool hits(const Value& scores, Index r, Index label) const {
    const Real* row = scores.row(r);
    const Index width = scores.width;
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

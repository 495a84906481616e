#include "sampan/ops/core/argmax.h"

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
  explicit MissesOp(Index top_k) : RangeOp("misses", Split::kRows, kChoice), top_k_(top_k) {}

  void shape(Call& call) const override {
    call.check_aligned();
    call.out() = Value::dense(call.in(0).structure, 1);
  }

  void run(const Call& call, Range rows) const override {
    const Array<Index>& labels = call.in(1).ids;
    for (Index r = rows.begin; r < rows.end; ++r) call.check_id(1, r, labels[r], call.in(0).width);
    Real* const out = call.out().row(rows.begin);
    call.backend().rows->misses(call.in(0).row(rows.begin), labels.data() + rows.begin, rows.size(),
                                call.in(0).width, top_k_, out);
    // A look at a GPU's result would wait for it. The evaluator refuses a NaN that comes from
    // there.
    if (call.out().reals.memory() == nullptr) check_maxima(call, rows, out);
  }

 private:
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

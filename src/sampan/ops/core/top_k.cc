// Finding the highest columns of each row, and reading the columns that a row of ids names.

#include <limits>

#include "sampan/backend/rows.h"
#include "sampan/graph/op.h"
#include "sampan/ops/core/axes.h"
#include "sampan/ops/core/elementwise.h"
#include "sampan/ops/registry.h"

namespace sampan::ops {
namespace {

// The columns from the highest on; the lowest column first on ties. The input is finite or NaN.
class TopColumnsOp final : public RangeOp {
 public:
  explicit TopColumnsOp(Index k)
      : RangeOp("top_k", Split::kRows, {.row_wise = true, .differentiable = false}), k_(k) {}

  void shape(Call& call) const override { call.out() = Value::id_column(call.in(0).structure, k_); }

  // Each round takes the maxima, and then strikes them out.
  void run(const Call& call, Range rows) const override {
    const RowKernels& kernels = *call.backend().rows;
    const Index width = call.in(0).width;
    const Index count = rows.size();
    call.check_no_nan(0, rows);
    const Array<Real> rest(count * width);
    copy_numbers(call.in(0).row(rows.begin), rest.size(), rest.data());
    const Array<Real> maxima(count);
    const auto lowest = Array<Real>::filled(count, -std::numeric_limits<Real>::infinity());
    std::vector<Index> places(count);
    for (Index round = 0; round < k_; ++round) {
      if (round > 0) kernels.scatter_add(lowest.data(), places.data(), count, 1, rest.data());
      kernels.row_maxima(rest.data(), count, width, maxima.data(), places.data());
      for (Index i = 0; i < count; ++i) {
        call.out().ids[((rows.begin + i) * k_) + round] = places[i];
        places[i] += i * width;
      }
    }
  }

 private:
  Index effort() const override { return k_; }

  Index k_;
};

// y[r][j] = x[r][ids[r][j]], or the gradient of that. Inputs: x or dy, and the ids.
class TakeAlongRowsOp final : public RangeOp {
 public:
  TakeAlongRowsOp(bool gathers, Index source_width)
      : RangeOp(gathers ? "take_along_rows" : "take_along_rows_gradient", Split::kRows,
                {.row_wise = true}),
        gathers_(gathers),
        source_width_(source_width) {}

  void shape(Call& call) const override {
    call.check_aligned();
    call.out() = call.in(0).with_width(gathers_ ? call.in(1).width : source_width_);
  }

  void run(const Call& call, Range rows) const override {
    const Value& ids = call.in(1);
    std::vector<Index> places(rows.size() * ids.width);
    const Index count = std::ssize(places);
    for (Index i = 0; i < count; ++i) {
      const Index id = ids.ids[(rows.begin * ids.width) + i];
      call.check_id(1, rows.begin + (i / ids.width), id, source_width_);
      places[i] = (i / ids.width * source_width_) + id;
    }
    const RowKernels& kernels = *call.backend().rows;
    Real* const out = call.out().row(rows.begin);
    if (!gathers_) fill_reals(out, rows.size() * source_width_, 0);
    (gathers_ ? kernels.gather : kernels.scatter_add)(call.in(0).row(rows.begin), places.data(),
                                                      count, 1, out);
  }

  void gradient(Backward& backward) const override {
    const Var dy = backward.d(0);
    backward.add(0, emit(std::make_unique<TakeAlongRowsOp>(false, source_width_),
                         {dy, backward.in(1)}, rows_like(dy, source_width_)));
  }

 private:
  bool gathers_;
  Index source_width_;
};

Var scores_of(const OpArguments& op) {
  const Var x = op.inputs[0];
  if (!x.has_rows() || x.dims().size() != 1) {
    op.graph.refuse("its input must have the shape (-1, columns), but has ", numpy_shape(x));
  }
  return x;
}

Var top_columns(const OpArguments& op) {
  constexpr Real kLargest = std::numeric_limits<Real>::max();
  const Var x = scores_of(op);
  const Index k = op.attrs.integer("k");
  if (k < 1 || k > x.width()) op.graph.refuse("k is ", k, ", but must be from 1 to ", x.width());
  return emit(std::make_unique<TopColumnsOp>(k), {clamp(x, -kLargest, kLargest)},
              rows_like(x, k, Kind::kIds));
}

Var take_along_rows(const OpArguments& op) {
  const Var x = scores_of(op);
  require_same_level(op.inputs);
  return emit(std::make_unique<TakeAlongRowsOp>(true, x.width()), op.inputs,
              rows_like(x, op.inputs[1].width()));
}

}  // namespace

OpDefinitions top_k_ops() {
  return {
      {"top_k", {1, {{"k", AttributeSpec::Type::kInteger}}, top_columns}},
      {"take_along_rows", {2, {}, take_along_rows, input_bit(1)}},
  };
}

}  // namespace sampan::ops

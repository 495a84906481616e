#include "sampan/ops/sparse/squared_matmul.h"

#include <algorithm>

#include "sampan/base/thread_pool.h"
#include "sampan/graph/op.h"
#include "sampan/graph/table_rows.h"
#include "sampan/ops/core/elementwise.h"
#include "sampan/ops/core/matmul.h"
#include "sampan/ops/sparse/table.h"

namespace sampan::ops {
namespace {

// Repeats of a column add up before they are squared.
class SparseSquareOp final : public Op {
 public:
  SparseSquareOp() : Op("sparse_square", {.differentiable = false, .host_memory = true}) {}

  void compute(Call& call) const override {
    const Value& x = call.in(0);
    Value& y = call.out() = x;
    y.ids = Array<Index>(x.entry_starts[x.rows] - x.entry_starts[0]);
    y.reals = Array<Real>(y.ids.size());
    y.entry_starts = Array<Index>::filled(x.rows + 1, 0);
    std::vector<Index> order;
    Index count = 0;
    for (Index r = 0; r < x.rows; ++r) {
      order.clear();
      for (Index e = x.entry_starts[r]; e < x.entry_starts[r + 1]; ++e) order.push_back(e);
      std::sort(order.begin(), order.end(),
                [&](Index a, Index b) { return std::pair(x.ids[a], a) < std::pair(x.ids[b], b); });
      for (const Index e : order) {
        if (count == y.entry_starts[r] || y.ids[count - 1] != x.ids[e]) {
          y.ids[count] = x.ids[e];
          y.reals[count++] = 0;
        }
        y.reals[count - 1] += x.reals[e];
      }
      y.entry_starts[r + 1] = count;
    }
    y.ids = y.ids.slice({0, count});
    y.reals = y.reals.slice({0, count});
    for (Real& number : y.reals) number *= number;
  }
};

// Inputs: the gradient of the table's square, as a row set; the table.
class SquaredTableGradientOp final : public Op, public ReadsByRow {
 public:
  SquaredTableGradientOp() : Op("squared_table_gradient", {.host_memory = true}) {}

  void compute(Call& call) const override {
    const Value& dy = call.in(0);
    Value& dx = call.out() = dy;
    dx.reals = Array<Real>(dy.reals.size());
    const TableRows used(call.in(1), dy.ids, {0, dy.ids.size()});
    parallel_ranges(dy.ids.size(), 4 * dy.width, [&](Range part) {
      for (Index i = part.begin; i < part.end; ++i) {
        const Real* weights = used.row_of(i);
        for (Index j = 0; j < dy.width; ++j) dx.row(i)[j] = 2 * weights[j] * dy.row(i)[j];
      }
    });
  }
};

// Inputs: sparse rows, the table to square.
class SquaredTableMatmulOp final : public RangeOp, public ReadsByRow {
 public:
  SquaredTableMatmulOp()
      : RangeOp("squared_table_matmul", Split::kRows, {.row_wise = true, .host_memory = true}) {}

  void shape(Call& call) const override {
    call.check_width(0, call.in(1).rows);
    call.out() = Value::dense(call.in(0).structure, call.in(1).width);
  }

  void run(const Call& call, Range rows) const override {
    const Value& x = call.in(0);
    const Value& table = call.in(1);
    const TableRows used(table, x.ids, {x.entry_starts[rows.begin], x.entry_starts[rows.end]});
    for (Index r = rows.begin; r < rows.end; ++r) {
      Real* out = call.out().row(r);
      std::fill_n(out, table.width, 0);
      for (Index e = x.entry_starts[r]; e < x.entry_starts[r + 1]; ++e) {
        call.check_id(0, r, x.ids[e], table.rows);
        const Real number = x.reals[e];
        const Real* weights = used.row_of(e);
        for (Index j = 0; j < table.width; ++j) out[j] += number * weights[j] * weights[j];
      }
    }
  }

  void run_parallel(const Call& call, Range rows) const override {
    is_remote(call.in(1)) ? run(call, rows) : RangeOp::run_parallel(call, rows);
  }

  void gradient(Backward& backward) const override {
    const Var table = backward.in(1);
    const Var of_square = table_gradient(backward.in(0), table, backward.d(0));
    backward.add(1, emit(std::make_unique<SquaredTableGradientOp>(), {of_square, table},
                         {Kind::kRowSet, table.width()}));
  }

 private:
  Index effort() const override { return 8; }
};

}  // namespace

Var squared_matmul(Var x, Var weights) {
  if (x.kind() == Kind::kDense) {
    return matmul(activate(x, Activation::kSquare), activate(weights, Activation::kSquare));
  }
  const Var squares =
      emit(std::make_unique<SparseSquareOp>(), {x}, rows_like(x, x.width(), Kind::kSparse));
  return emit(std::make_unique<SquaredTableMatmulOp>(), {squares, weights},
              rows_like(x, weights.width()));
}

}  // namespace sampan::ops

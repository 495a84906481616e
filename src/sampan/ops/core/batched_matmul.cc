#include "sampan/ops/core/batched_matmul.h"

#include <numeric>

#include "sampan/backend/rows.h"
#include "sampan/graph/op.h"
#include "sampan/ops/core/arithmetic.h"
#include "sampan/ops/core/axes.h"
#include "sampan/ops/core/elementwise.h"
#include "sampan/ops/core/matmul.h"
#include "sampan/ops/core/reductions.h"
#include "sampan/ops/core/shapes.h"
#include "sampan/ops/registry.h"

namespace sampan::ops {
namespace {

Var swap_last_axes(Var x) {
  std::vector<Index> order(x.dims().size());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order.rbegin()[0], order.rbegin()[1]);
  return permute(x, order);
}

Dims followed_by(Dims dims, const Dims& last) {
  dims.insert(dims.end(), last.begin(), last.end());
  return dims;
}

// Each row holds `batch` products of [m][k] by [k][n].
class BatchedMatmulOp final : public RangeOp {
 public:
  BatchedMatmulOp(Index batch, Index m, Index k, Index n)
      : RangeOp("batched_matmul", Split::kRows, {.row_wise = true}),
        batch_(batch),
        m_(m),
        k_(k),
        n_(n) {}

  void shape(Call& call) const override {
    call.check_aligned();
    call.out() = call.in(0).with_width(batch_ * m_ * n_);
  }

  // A row of a product is a weighted sum of rows of b, so one call of the kernel does them all.
  void run(const Call& call, Range rows) const override {
    const Index sums = rows.size() * batch_ * m_;
    const Array<Index> starts(sums + 1);
    const Array<Index> rows_of_b(sums * k_);
    for (Index i = 0; i <= sums; ++i) starts[i] = i * k_;
    for (Index i = 0; i < sums; ++i)
      std::iota(&rows_of_b[i * k_], &rows_of_b[i * k_] + k_, i / m_ * k_);
    call.backend().rows->segment_sum({sums, starts.data()}, rows_of_b.data(),
                                     call.in(0).row(rows.begin), call.in(1).row(rows.begin), n_,
                                     false, call.out().row(rows.begin));
  }

  void gradient(Backward& backward) const override {
    const Var dy = backward.d(0).with_dims({batch_, m_, n_});
    backward.add(0, batched_matmul(dy, swap_last_axes(backward.in(1).with_dims({batch_, k_, n_}))));
    backward.add(1, batched_matmul(swap_last_axes(backward.in(0).with_dims({batch_, m_, k_})), dy));
  }
  OpAttributes attributes() const override { return {{"m", m_}, {"k", k_}, {"n", n_}}; }

 private:
  Index effort() const override { return 1 + (k_ / 8); }

  Index batch_;
  Index m_;
  Index k_;
  Index n_;
};

// All the vectors of length k in a, as one large product with packed weights.
Var times_weights(Var a, Var weights, Index k, Index n) {
  const auto multiply = [&](Var x) {
    const Var stored = untransposed(weights);
    return stored ? transposed_matmul(x, stored, n) : matmul(x, as_matrix(weights, n));
  };
  if (!a.has_rows()) return multiply(as_matrix(a, k));
  if (a.width() == k) return multiply(a);
  return join_rows(multiply(split_rows(dense(a), k)), a, a.width() / k * n);
}

Var matmul_op(const OpArguments& op) {
  Var a = op.inputs[0];
  Var b = op.inputs[1];
  Dims left = a.dims();
  Dims right = b.dims();
  const auto refuse = [&](const auto&... reason) {
    op.graph.refuse("cannot multiply ", numpy_shape(a), " by ", numpy_shape(b), ": ", reason...);
  };
  if (left.empty() || right.empty()) refuse("each operand needs an axis to sum over");
  const bool left_vector = left.size() == 1;
  const bool right_vector = right.size() == 1;
  if ((right_vector && b.has_rows()) ||
      (left_vector && a.has_rows() && (b.has_rows() || right.size() > 2))) {
    refuse(
        "that would mix the rows. For a product within each row, give both three axes, as in "
        "x[:, None]");
  }
  if (left_vector) left.insert(left.begin(), 1);
  if (right_vector) right.push_back(1);
  if (left.back() != right.rbegin()[1]) {
    refuse("the extents to sum over are ", left.back(), " and ", right.rbegin()[1]);
  }
  const Var y = batched_matmul(a.with_dims(left), b.with_dims(right));
  Dims dims = y.dims();
  if (left_vector) dims.erase(dims.end() - 2);
  if (right_vector) dims.pop_back();
  return y.with_dims(dims);
}

}  // namespace

Var batched_matmul(Var a, Var b) {
  const Index m = a.dims().rbegin()[1];
  const Index k = a.dims().back();
  const Index n = b.dims().back();
  const Dims batch = common_dims({a, b}, 2);
  const Dims dims = followed_by(batch, {m, n});
  if (!b.has_rows() && b.dims().size() == 2) return times_weights(a, b, k, n).with_dims(dims);
  if (!a.has_rows() && a.dims().size() == 2) {
    return swap_last_axes(batched_matmul(swap_last_axes(b), swap_last_axes(a)));
  }
  a = dense(a);
  if (k == 1) return broadcasting(a, b, operator*).with_dims(dims);
  if (n == 1) return sum_last_axis(broadcasting(a, swap_last_axes(b), operator*)).with_dims(dims);
  const Var model = a.has_rows() ? a : b;
  const auto stacked = [&](Var x, const Dims& matrix) {
    const Var full = as_row(broadcast_to(x, followed_by(batch, matrix)));
    return full.has_rows() == model.has_rows() ? full : fill(model, full.width(), 0) + full;
  };
  a = stacked(a, {m, k});
  return emit(std::make_unique<BatchedMatmulOp>(product_of(batch), m, k, n),
              {a, stacked(b, {k, n})}, rows_like(a, product_of(dims)))
      .with_dims(dims);
}

OpDefinitions batched_matmul_ops() {
  return {{"matmul", {.inputs = 2, .build = matmul_op, .sparse_inputs = input_bit(0)}}};
}

}  // namespace sampan::ops

#include "sampan/ops/structured/in_batch_softmax.h"

#include <numeric>

#include "sampan/base/thread_pool.h"
#include "sampan/graph/op.h"

namespace sampan::ops {
namespace {

// The gradient computes the softmax again, so no value of the graph is as wide as the batch.
class InBatchOp : public Op {
 protected:
  static constexpr int kQueries = 0, kItems = 1, kItemBias = 2, kCostGradient = 3;

  explicit InBatchOp(std::string_view name) : Op(name, {.per_step = true}) {}

  // out = a * weights
  static void multiply(const Call& call, const Real* a, const WeightView& weights, const Real* bias,
                       Real* out) {
    const MatmulKernels& kernels = *call.backend().matmul;
    const Array<Real> packed = kernels.pack(weights, nullptr);
    kernels.multiply({.rows = call.in(kQueries).rows,
                      .inner = weights.inner,
                      .columns = weights.columns,
                      .a = {a, weights.inner},
                      .weights = weights,
                      .packed = packed.data(),
                      .bias = bias,
                      .out = {out, weights.columns}});
  }

  // Sets the costs. With `d_costs` it returns the gradient of the scores, [rows][rows].
  static Array<Real> score(const Call& call, Real* costs, const Real* d_costs) {
    const Value& items = call.in(kItems);
    const Index count = items.rows;
    Array<Real> scores(checked_product(count, count));
    multiply(call, call.in(kQueries).row(0), {items.row(0), items.width, count, true},
             call.optional_row(kItemBias), scores.data());
    const Array<Index> own(count);
    std::iota(own.begin(), own.end(), 0);
    const RowKernels& kernels = *call.backend().rows;
    parallel_ranges(count, 4 * count, [&](Range part) {
      const Index r = part.begin;
      Real* rows = scores.data() + (r * count);
      kernels.softmax_cross_entropy(rows, &own[r], part.size(), count, kNoSoftmaxFloor, rows,
                                    costs + r);
      if (d_costs == nullptr) return;
      kernels.softmax_cross_entropy_gradient(rows, &own[r], d_costs + r, part.size(), count, rows);
    });
    return scores;
  }
};

// Outputs: the gradients of the queries, the items and the bias.
class InBatchSoftmaxGradientOp final : public InBatchOp {
 public:
  InBatchSoftmaxGradientOp() : InBatchOp("in_batch_softmax_gradient") {}

  void compute(Call& call) const override {
    const Value& queries = call.in(kQueries);
    const Value& items = call.in(kItems);
    call.out(kQueries) = queries.dense_like();
    call.out(kItems) = items.dense_like();
    call.out(kItemBias) = items.with_width(1);
    call.allocate();
    const Index count = items.rows;
    const Index width = items.width;
    if (count == 0) return;
    const Array<Real> costs(count);
    const Array<Real> d_scores = score(call, costs.data(), call.in(kCostGradient).row(0));
    multiply(call, d_scores.data(), {items.row(0), count, width}, nullptr,
             call.out(kQueries).row(0));
    call.backend().matmul->multiply_transposed({.rows = count,
                                                .columns = width,
                                                .inner = count,
                                                .a = {d_scores.data(), count},
                                                .b = {queries.row(0), width},
                                                .out = {call.out(kItems).row(0), width}});
    call.backend().rows->column_sums({d_scores.data(), count}, count, count,
                                     call.out(kItemBias).row(0));
  }
};

class InBatchSoftmaxOp final : public InBatchOp {
 public:
  InBatchSoftmaxOp() : InBatchOp("in_batch_softmax") {}

  void compute(Call& call) const override {
    call.check_aligned();
    call.check_width(kItems, call.in(kQueries).width);
    if (call.has(kItemBias)) call.check_width(kItemBias, 1);
    call.out() = call.in(kQueries).with_width(1);
    call.allocate();
    if (call.out().rows > 0) score(call, call.out().row(0), nullptr);
  }

  void gradient(Backward& backward) const override {
    const Var queries = backward.in(kQueries);
    const Var items = backward.in(kItems);
    const std::vector<Var> results =
        queries.graph->add(std::make_unique<InBatchSoftmaxGradientOp>(),
                           {queries, items, backward.in(kItemBias), backward.d(0)},
                           {rows_like(queries, queries.width()), rows_like(items, items.width()),
                            rows_like(items, 1)});
    for (const int input : {kQueries, kItems, kItemBias}) backward.add(input, results[input]);
  }
};

}  // namespace

Var in_batch_softmax_cost(Var queries, Var items, Var bias) {
  return emit(std::make_unique<InBatchSoftmaxOp>(), {queries, items, bias}, rows_like(queries, 1));
}

}  // namespace sampan::ops

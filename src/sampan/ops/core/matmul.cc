#include "sampan/ops/core/matmul.h"

#include <array>

#include "sampan/ops/core/elementwise.h"
#include "sampan/ops/core/reductions.h"
#include "sampan/ops/core/shapes.h"
#include "sampan/ops/sparse/table.h"

namespace sampan::ops {
namespace {

// transpose(a) * b, and optionally the column sums of b.
class WeightGradientOp final : public Op {
 public:
  WeightGradientOp() : Op("weight_gradient") {}

  void compute(Call& call) const override {
    const Value& a = call.in(0);
    const Value& b = call.in(1);
    const bool sums = call.outputs.size() > 1;
    call.out(0) = Value::matrix(a.width, b.width);
    if (sums) call.out(1) = Value::matrix(1, b.width);
    call.allocate();
    call.backend().matmul->multiply_transposed(
        {.rows = a.width,
         .columns = b.width,
         .inner = a.rows,
         .a = {a.row(0), a.width},
         .b = {b.row(0), b.width},
         .out = {call.out(0).row(0), b.width},
         .column_sums = sums ? call.out(1).row(0) : nullptr});
  }
};

Var emit_matmul(Var x, Var weights, Var bias, bool transposed, Index width) {
  return emit(std::make_unique<MatmulOp>(transposed), {x, weights, bias, {}}, rows_like(x, width));
}

}  // namespace

MatmulOp::MatmulOp(bool transposed, std::optional<ElementwiseProgram> epilogue)
    : RangeOp("matmul", Split::kRows, {.row_wise = true, .joins_steps = true}),
      transposed_(transposed),
      epilogue_(std::move(epilogue)) {}

WeightBlock MatmulOp::block_of(Index rows, Index width) const {
  return {transposed_ ? width : rows, transposed_ ? rows : width, transposed_};
}

WeightBlocks MatmulOp::weight_blocks(int input, Index rows, Index width) const {
  return input == kWeights ? WeightBlocks{block_of(rows, width)} : WeightBlocks();
}

WeightView MatmulOp::weights_of(const Call& call) const {
  const Value& stored = call.in(kWeights);
  return weight_view(stored, std::array{block_of(stored.rows, stored.width)}, 0);
}

void MatmulOp::shape(Call& call) const {
  const WeightView view = weights_of(call);
  call.check_width(kX, view.inner);
  call.out() = call.in(kX).with_width(view.columns);
  if (call.has(kAddend)) {
    call.check_aligned(kX, kAddend);
    call.check_width(kAddend, view.columns);
  }
  const Value& stored = call.in(kWeights);
  call.prepared = {
      packed_weights(call.backend(), stored, std::array{block_of(stored.rows, stored.width)}, 0)};
}

Matmul MatmulOp::describe(const Call& call, Range rows) const {
  const Value& x = call.in(kX);
  const Value& y = call.out();
  return {.rows = rows.size(),
          .inner = (call.zero_inputs & input_bit(kX)) != 0 ? 0 : x.width,
          .columns = y.width,
          .a = {x.row(rows.begin), x.width},
          .weights = weights_of(call),
          .packed = call.prepared[0].data(),
          .addend = {call.optional_row(kAddend, rows.begin), y.width},
          .bias = call.optional_row(kBias),
          .out = {y.row(rows.begin), y.width},
          .backwards = call.odd_step,
          .stepwise = call.in_static_loop,
          .epilogue = epilogue_ ? &*epilogue_ : nullptr};
}

void MatmulOp::run(const Call& call, Range rows) const {
  call.backend().matmul->multiply_serial(describe(call, rows));
}

void MatmulOp::run_parallel(const Call& call, Range rows) const {
  call.backend().matmul->multiply(describe(call, rows));
}

void MatmulOp::gradient(Backward& backward) const {
  const Var x = backward.in(kX);
  const Var weights = backward.in(kWeights);
  const Var dy = backward.d(0);
  const bool with_bias = backward.wants(kBias) && backward.wants(kWeights) && !transposed_;
  if (backward.wants(kWeights)) {
    std::vector<Type> types{{Kind::kDense, weights.width()}};
    if (with_bias) types.push_back(types[0]);
    const std::vector<Var> results = x.graph->add(
        std::make_unique<WeightGradientOp>(), {transposed_ ? dy : x, transposed_ ? x : dy}, types);
    backward.add(kWeights, results[0]);
    if (with_bias) backward.add(kBias, results[1]);
  }
  if (!with_bias) backward.add(kBias, column_sums(dy));
  backward.add(kX, emit_matmul(dy, weights, {}, !transposed_, x.width()));
}

Var matmul(Var x, Var weights, Var bias) {
  if (x.kind() == Kind::kDense) return emit_matmul(x, weights, bias, false, weights.width());
  const Var y = sparse_matmul(x, weights);
  return bias ? y + bias : y;
}

Var transposed_matmul(Var x, Var weights, Index width, Var bias) {
  return emit_matmul(dense(x), weights, bias, true, width);
}

}  // namespace sampan::ops

#include "sampan/ops/core/matmul.h"

#include <algorithm>

#include "sampan/backend/device_batch.h"
#include "sampan/backend/rows.h"
#include "sampan/base/thread_pool.h"
#include "sampan/ops/core/columns.h"
#include "sampan/ops/core/elementwise.h"
#include "sampan/ops/core/shapes.h"
#include "sampan/ops/sparse/table.h"

namespace sampan::ops {
namespace {

// Multiply-adds that take about as long as touching one number.
constexpr Index kFusedPerNumber = 8;
// A whole number of register tiles on every instruction set.
constexpr Index kRowMultiple = 12;
constexpr Index kColumnMultiple = 64;
// An epilogue follows each block of about this many results, while they are still in cache.
constexpr Index kEpilogueBlock = Index{1} << 16;

Matmul rows_of(Matmul matmul, Range rows) {
  matmul.rows = rows.size();
  matmul.a.data += rows.begin * matmul.a.stride;
  matmul.out.data += rows.begin * matmul.out.stride;
  if (matmul.addend.data != nullptr) matmul.addend.data += rows.begin * matmul.addend.stride;
  return matmul;
}

// Each thread reads all of the operand that is not split, so the larger one is.
bool splits_by_rows(const Matmul& matmul) {
  return matmul.rows >= matmul.columns || matmul.panels.size() < 2 * Index{thread_count()};
}

Index row_cost(const Matmul& matmul) {
  // Fewer columns than a vector holds take as long as a whole one.
  return divide_up(matmul.inner * std::max(matmul.columns, kFusedPerNumber), kFusedPerNumber);
}

Matmul describe(const Call& call, Range rows) {
  const Value& x = call.in(MatmulOp::kX);
  const Value& y = call.out();
  return {.rows = rows.size(),
          .inner = (call.zero_inputs & input_bit(MatmulOp::kX)) != 0 ? 0 : x.width,
          .columns = y.width,
          .a = {x.row(rows.begin), x.width},
          .packed = call.prepared.empty() ? nullptr : call.prepared[0].data(),
          .panels = all_panels(call.backend(), y.width),
          .addend = {call.optional_row(MatmulOp::kAddend, rows.begin), y.width},
          .bias = call.optional_row(MatmulOp::kBias),
          .out = {y.row(rows.begin), y.width},
          .backwards = call.odd_step};
}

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
    multiply_parallel(call.backend(),
                      TransposedMatmul{.rows = a.width,
                                       .columns = b.width,
                                       .inner = a.rows,
                                       .a = {a.row(0), a.width},
                                       .b = {b.row(0), b.width},
                                       .out = {call.out(0).row(0), b.width},
                                       .column_sums = sums ? call.out(1).row(0) : nullptr});
  }

  bool runs_on_gpu() const override { return true; }
};

Var emit_matmul(Var x, Var weights, Var bias, bool transposed, Index width) {
  return emit(std::make_unique<MatmulOp>(transposed), {x, weights, bias, {}}, rows_like(x, width));
}

// Gives each thread a part of the depth. That reads every number once, and mostly on the thread
// that wrote it, at the price of adding up the parts.
void multiply_by_k_blocks(const Backend& backend, const TransposedMatmul& matmul) {
  const Index size = matmul.rows * matmul.columns;
  const Array<Real> sums(size + (matmul.column_sums != nullptr ? matmul.columns : 0));
  sum_over_rows(backend, matmul.inner, divide_up(size, kFusedPerNumber), {sums.begin(), sums.end()},
                [&](Range inner, Real* out) {
                  TransposedMatmul part = matmul;
                  part.inner = inner.size();
                  part.a.data += inner.begin * part.a.stride;
                  part.b.data += inner.begin * part.b.stride;
                  part.out = {out, part.columns};
                  if (part.column_sums != nullptr) part.column_sums = out + size;
                  backend.matmul->multiply_transposed(part);
                });
  backend.rows->copy({sums.data(), matmul.columns}, matmul.rows, matmul.columns, matmul.out);
  if (matmul.column_sums != nullptr) {
    std::copy_n(sums.data() + size, matmul.columns, matmul.column_sums);
  }
}

}  // namespace

MatmulOp::MatmulOp(bool transposed, std::optional<ElementwiseProgram> epilogue)
    : RangeOp("product", Split::kRows, {.row_wise = true}),
      transposed_(transposed),
      epilogue_(std::move(epilogue)) {}

void MatmulOp::shape(Call& call) const {
  const Value& weights = call.in(kWeights);
  const WeightView view{weights.row(0), transposed_ ? weights.width : weights.rows,
                        transposed_ ? weights.rows : weights.width, transposed_};
  call.check_width(kX, view.inner);
  call.out() = Value::matrix(call.in(kX).rows, view.columns);
  call.out().structure = call.in(kX).structure;
  if (call.has(kAddend)) {
    call.check_aligned(kX, kAddend);
    call.check_width(kAddend, view.columns);
  }
  if (call.gpu() == nullptr) call.prepared = {packed(call.backend(), weights, view)};
}

void MatmulOp::finish(const Call& call, Range rows) const {
  if (!epilogue_) return;
  Real* const out = call.out().row(rows.begin);
  const Operand in{out};
  call.backend().elementwise->run(*epilogue_, {&in, 1}, {&out, 1}, rows.size(), call.out().width);
}

void MatmulOp::run(const Call& call, Range rows) const {
  if (const GpuModule* gpu = call.gpu()) {
    const Value& weights = call.in(kWeights);
    gpu->batch->multiply(describe(call, rows), {weights.row(0), weights.width}, transposed_);
    finish(call, rows);
    return;
  }
  const Index block =
      epilogue_ ? kRowMultiple *
                      (8 + (kEpilogueBlock / kRowMultiple / std::max<Index>(call.out().width, 1)))
                : rows.size();
  for (Index begin = rows.begin; begin < rows.end; begin += block) {
    const Range part{begin, std::min(begin + block, rows.end)};
    call.backend().matmul->multiply(describe(call, part));
    finish(call, part);
  }
}

void MatmulOp::run_parallel(const Call& call, Range rows) const {
  if (call.gpu() != nullptr) {
    run(call, rows);
    return;
  }
  const Matmul matmul = describe(call, rows);
  const auto shifted = [&](Range part) {
    return Range{rows.begin + part.begin, rows.begin + part.end};
  };
  if (splits_by_rows(matmul)) {
    parallel_pieces(
        rows.size(), row_cost(matmul), [&](Range part) { run(call, shifted(part)); }, kRowMultiple);
    return;
  }
  multiply_parallel(call.backend(), matmul);
  if (!epilogue_) return;
  parallel_ranges(rows.size(), 4 * matmul.columns,
                  [&](Range part) { finish(call, shifted(part)); });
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

Array<Real> packed(const Backend& backend, const Value& weights, const WeightView& view) {
  return (weights.packs ? weights.packs->get(backend, view) : pack(backend, view)).panels;
}

Range all_panels(const Backend& backend, Index columns) {
  return {0, divide_up(columns, backend.matmul->panel_width)};
}

void multiply_parallel(const Backend& backend, const Matmul& matmul) {
  if (splits_by_rows(matmul)) {
    parallel_pieces(
        matmul.rows, row_cost(matmul),
        [&](Range rows) { backend.matmul->multiply(rows_of(matmul, rows)); }, kRowMultiple);
    return;
  }
  const Index panel = matmul.inner * backend.matmul->panel_width;
  parallel_ranges(
      matmul.panels.size(), panel * divide_up(matmul.rows, kFusedPerNumber), [&](Range panels) {
        Matmul part = matmul;
        part.panels = {matmul.panels.begin + panels.begin, matmul.panels.begin + panels.end};
        backend.matmul->multiply(part);
      });
}

void multiply_parallel(const Backend& backend, const TransposedMatmul& matmul) {
  const Index threads = thread_count();
  if (threads > 1 && !matmul.accumulate &&
      matmul.inner >= threads * std::max(matmul.rows, matmul.columns)) {
    multiply_by_k_blocks(backend, matmul);
    return;
  }
  const bool by_columns = matmul.columns >= matmul.rows;
  const Index across = by_columns ? matmul.rows : matmul.columns;
  parallel_ranges(
      by_columns ? matmul.columns : matmul.rows,
      across * divide_up(matmul.inner + 1, kFusedPerNumber),
      [&](Range range) {
        TransposedMatmul part = matmul;
        if (by_columns) {
          part.columns = range.size();
          part.b.data += range.begin;
          part.out.data += range.begin;
          if (part.column_sums != nullptr) part.column_sums += range.begin;
        } else {
          part.rows = range.size();
          part.a.data += range.begin;
          part.out.data += range.begin * part.out.stride;
          if (range.begin > 0) part.column_sums = nullptr;
        }
        backend.matmul->multiply_transposed(part);
      },
      by_columns ? kColumnMultiple : kRowMultiple);
}

void sum_over_rows(const Backend& backend, Index rows, Index row_cost, std::span<Real> sums,
                   FunctionRef<void(Range, Real*)> part) {
  constexpr Index kLeastWork = Index{1} << 15;
  // Several parts for each thread let a fast one take more, if adding them up costs next to
  // nothing.
  constexpr Index kMostRounds = 4;
  constexpr Index kWorkPerSum = 64;
  const Index threads = thread_count();
  const Index size = std::ssize(sums);
  const Index work = rows * row_cost;
  const Index round_cost = threads * std::max(kLeastWork, kWorkPerSum * size);
  const Index rounds = threads == 1 ? 1 : std::clamp<Index>(work / round_cost, 1, kMostRounds);
  const Index count = std::clamp<Index>(std::min(rows, work / kLeastWork), 1, threads * rounds);
  if (count == 1) {
    part({0, rows}, sums.data());
    return;
  }
  const Array<Real> parts(checked_product(count, size));
  parallel_tasks(count, [&](Index i) {
    part({rows * i / count, rows * (i + 1) / count}, parts.data() + (i * size));
  });
  parallel_ranges(size, count, [&](Range columns) {
    backend.rows->column_sums({parts.data() + columns.begin, size}, count, columns.size(),
                              sums.data() + columns.begin);
  });
}

}  // namespace sampan::ops

#include "sampan/ops/core/batched_matvec.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "sampan/backend/rows.h"
#include "sampan/graph/op.h"
#include "sampan/ops/core/columns.h"
#include "sampan/ops/core/dot.h"
#include "sampan/ops/core/elementwise.h"

namespace sampan::ops {
namespace {

// Of two inputs, row by row. A width of kVaries is the product of theirs.
class PairOp : public RangeOp {
 public:
  PairOp(std::string_view name, Index width)
      : RangeOp(name, Split::kRows, {.row_wise = true, .host_memory = true}), width_(width) {}

  void shape(Call& call) const override {
    call.check_aligned();
    call.out() = Value::dense(
        call.in(0).structure,
        width_ == kVaries ? checked_product(call.in(0).width, call.in(1).width) : width_);
  }

 private:
  Index width_;
};

// Input 1 holds a matrix, whose sides are the widths of input 0 and of the result.
class MatrixOp : public PairOp {
 public:
  using PairOp::PairOp;

  void shape(Call& call) const final {
    PairOp::shape(call);
    call.check_width(1, checked_product(call.in(0).width, call.out().width));
  }
};

class BatchedMatvecOp final : public MatrixOp {
 public:
  explicit BatchedMatvecOp(Index count) : MatrixOp("piece_dots", count) {}

  void run(const Call& call, Range rows) const override {
    const Value& v = call.in(0);
    for (Index r = rows.begin; r < rows.end; ++r) {
      for (Index k = 0; k < call.out().width; ++k) {
        call.out().row(r)[k] = dot(v.row(r), call.in(1).row(r) + (k * v.width), v.width);
      }
    }
  }

  void gradient(Backward& backward) const override {
    backward.add(0, batched_vecmat(backward.d(0), backward.in(1), backward.in(0).width()));
    backward.add(1, outer(backward.d(0), backward.in(0)));
  }
};

class BatchedVecmatOp final : public MatrixOp {
 public:
  explicit BatchedVecmatOp(Index width) : MatrixOp("piece_sum", width) {}

  void run(const Call& call, Range rows) const override {
    const std::array<Index, 2> all{0, call.in(0).width};
    for (Index r = rows.begin; r < rows.end; ++r) {
      call.backend().rows->segment_sum({1, all.data()}, nullptr, call.in(0).row(r),
                                       call.in(1).row(r), call.out().width, false,
                                       call.out().row(r));
    }
  }

  void gradient(Backward& backward) const override {
    backward.add(0, batched_matvec(backward.d(0), backward.in(1), backward.in(0).width()));
    backward.add(1, outer(backward.in(0), backward.d(0)));
  }
};

class OuterOp final : public PairOp {
 public:
  OuterOp() : PairOp("outer", kVaries) {}

  void run(const Call& call, Range rows) const override {
    static const ElementwiseProgram kProduct{
        2, {{.opcode = Opcode::kMultiply, .a = 0, .b = 1}}, {2}};
    const Value& a = call.in(0);
    const Value& b = call.in(1);
    for (Index r = rows.begin; r < rows.end; ++r) {
      const std::array<Operand, 2> inputs{
          {{a.row(r), Broadcast::kPerRow}, {b.row(r), Broadcast::kPerColumn}}};
      const std::array<Real*, 1> out{call.out().row(r)};
      call.backend().elementwise->run(kProduct, inputs, out, a.width, b.width);
    }
  }

  void gradient(Backward& backward) const override {
    backward.add(0, batched_matvec(backward.in(1), backward.d(0), backward.in(0).width()));
    backward.add(1, batched_vecmat(backward.in(0), backward.d(0), backward.in(1).width()));
  }
};

Real norm(const Real* x, Index count) {
  constexpr Real kLeastSafeSquare = 1e-25;
  const Real square = dot(x, x, count);
  if (square >= kLeastSafeSquare && std::isfinite(square)) return std::sqrt(square);
  double sum = 0;
  for (Index j = 0; j < count; ++j) sum += static_cast<double>(x[j]) * x[j];
  return static_cast<Real>(std::sqrt(sum));
}

class BatchedNormsOp final : public RangeOp {
 public:
  explicit BatchedNormsOp(Index count)
      : RangeOp("piece_norms", Split::kRows, {.row_wise = true, .host_memory = true}),
        count_(count) {}

  void shape(Call& call) const override {
    call.check_width(0, call.in(0).width / count_ * count_);
    call.out() = Value::dense(call.in(0).structure, count_);
  }

  void run(const Call& call, Range rows) const override {
    const Index width = call.in(0).width / count_;
    for (Index r = rows.begin; r < rows.end; ++r) {
      for (Index k = 0; k < count_; ++k) {
        call.out().row(r)[k] = norm(call.in(0).row(r) + (k * width), width);
      }
    }
  }

  void gradient(Backward& backward) const override {
    const Var x = backward.in(0);
    Var factors = divide_or_zero(backward.d(0), backward.out(0));
    if (count_ > 1) {
      std::vector<Index> piece(x.width());
      for (Index j = 0; j < x.width(); ++j) piece[j] = j / (x.width() / count_);
      factors = gather_columns(factors, std::move(piece));
    }
    backward.add(0, x * factors);
  }

 private:
  Index count_;
};

// y[i] = the sum of a[(i + direction * (j - centre)) mod a.width] * b[j]
class CorrelationOp final : public PairOp {
 public:
  CorrelationOp(Index width, Index direction, Index centre)
      : PairOp("circular_correlation", width), direction_(direction), centre_(centre) {}

  void run(const Call& call, Range rows) const override {
    const Value& a = call.in(0);
    const Value& b = call.in(1);
    const Value& y = call.out();
    for (Index r = rows.begin; r < rows.end; ++r) {
      Real* out = y.row(r);
      std::fill_n(out, y.width, 0);
      for (Index j = 0; j < b.width; ++j) {
        const Real weight = b.row(r)[j];
        Index from = (((direction_ * (j - centre_)) % a.width) + a.width) % a.width;
        for (Index i = 0; i < y.width; from = 0) {
          const Index count = std::min(y.width - i, a.width - from);
          const Real* in = a.row(r) + from;
          for (Index k = 0; k < count; ++k) out[i + k] += weight * in[k];
          i += count;
        }
      }
    }
  }

  void gradient(Backward& backward) const override {
    const Var a = backward.in(0);
    const Var b = backward.in(1);
    const Var dy = backward.d(0);
    backward.add(0, emit(std::make_unique<CorrelationOp>(a.width(), -1, centre_), {dy, b},
                         rows_like(dy, a.width())));
    backward.add(1, emit(std::make_unique<CorrelationOp>(b.width(), 1, centre_), {a, dy},
                         rows_like(a, b.width())));
  }

 private:
  Index effort() const override { return 4; }

  Index direction_;
  Index centre_;
};

}  // namespace

Var batched_matvec(Var v, Var pieces, Index count) {
  return emit(std::make_unique<BatchedMatvecOp>(count), {v, pieces}, rows_like(v, count));
}

Var batched_vecmat(Var weights, Var pieces, Index width) {
  return emit(std::make_unique<BatchedVecmatOp>(width), {weights, pieces},
              rows_like(weights, width));
}

Var outer(Var a, Var b) {
  return emit(std::make_unique<OuterOp>(), {a, b},
              rows_like(a, checked_product(a.width(), b.width())));
}

Var batched_norms(Var pieces, Index count) {
  return emit(std::make_unique<BatchedNormsOp>(count), {pieces}, rows_like(pieces, count));
}

Var circular_correlation(Var a, Var b) {
  return emit(std::make_unique<CorrelationOp>(a.width(), 1, b.width() / 2), {a, b},
              rows_like(a, a.width()));
}

}  // namespace sampan::ops

#include "sampan/ops/core/norms.h"

#include <cmath>

#include "sampan/graph/op.h"
#include "sampan/ops/core/axes.h"
#include "sampan/ops/core/dot.h"
#include "sampan/ops/core/elementwise.h"

namespace sampan::ops {
namespace {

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
      : RangeOp("batched_norms", Split::kRows, {.row_wise = true, .host_memory = true}),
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
    if (count_ > 1)
      factors = broadcast_to(factors.with_dims({count_, 1}), {count_, x.width() / count_});
    backward.add(0, x * factors);
  }

 private:
  Index count_;
};

}  // namespace

Var batched_norms(Var x, Index count) {
  return emit(std::make_unique<BatchedNormsOp>(count), {x}, rows_like(x, count));
}

}  // namespace sampan::ops

#include "sampan/ops/core/circular_correlation.h"

#include <algorithm>

#include "sampan/graph/op.h"

namespace sampan::ops {
namespace {

// y[i] = the sum of a[(i + direction * (j - centre)) mod a.width] * b[j]
class CorrelationOp final : public RangeOp {
 public:
  CorrelationOp(Index width, Index direction, Index centre)
      : RangeOp("circular_correlation", Split::kRows, {.row_wise = true, .host_memory = true}),
        width_(width),
        direction_(direction),
        centre_(centre) {}

  void shape(Call& call) const override {
    call.check_aligned();
    call.out() = Value::dense(call.in(0).structure, width_);
  }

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

  Index width_;
  Index direction_;
  Index centre_;
};

}  // namespace

Var circular_correlation(Var a, Var b) {
  return emit(std::make_unique<CorrelationOp>(a.width(), 1, b.width() / 2), {a, b},
              rows_like(a, a.width()));
}

}  // namespace sampan::ops

#include "sampan/ops/sequence/row_conv.h"

#include <algorithm>

#include "sampan/backend/parallel.h"
#include "sampan/graph/op.h"

namespace sampan::ops {
namespace {

void add_matmul(const Real* a, const Real* b, Index count, Real* sums) {
  for (Index j = 0; j < count; ++j) sums[j] += a[j] * b[j];
}

// Inputs: x, the shape of the weights, the gradient of the result.
class RowConvWeightsOp final : public Op {
 public:
  RowConvWeightsOp()
      : Op("row_conv_weight_gradient", {.shape_only = input_bit(1), .host_memory = true}) {}

  void compute(Call& call) const override {
    const Value& x = call.in(0);
    const Value& dw = call.out() = call.in(1).dense_like();
    call.allocate();
    const auto part = [&](Range rows, Real* sums) {
      std::fill_n(sums, dw.size(), 0);
      for (Index r = rows.begin; r < rows.end; ++r) {
        const Index end = x.structure->rows_of(x.structure->sample_of(r)).end;
        for (Index k = 0; k < std::min(dw.rows, end - r); ++k) {
          add_matmul(call.in(2).row(r), x.row(r + k), x.width, sums + (k * x.width));
        }
      }
    };
    sum_over_rows(call.backend(), x.rows, dw.size(),
                  {dw.row(0), static_cast<std::size_t>(dw.size())}, part);
  }
};

// The direction is 1, or -1 for the gradient, which looks back.
class RowConvOp final : public RangeOp {
 public:
  explicit RowConvOp(Index direction)
      : RangeOp("row_conv", Split::kSamples, {.host_memory = true}), direction_(direction) {}

  void shape(Call& call) const override {
    call.check_width(0, call.in(1).width);
    call.out() = call.in(0).dense_like();
  }

  void run(const Call& call, Range samples) const override {
    const Value& x = call.in(0);
    const Value& weights = call.in(1);
    for (Index sample = samples.begin; sample < samples.end; ++sample) {
      const Range rows = x.structure->rows_of(sample);
      for (Index r = rows.begin; r < rows.end; ++r) {
        const Index in_sight = direction_ > 0 ? rows.end - r : r - rows.begin + 1;
        std::fill_n(call.out().row(r), x.width, 0);
        for (Index k = 0; k < std::min(weights.rows, in_sight); ++k) {
          add_matmul(weights.row(k), x.row(r + (direction_ * k)), x.width, call.out().row(r));
        }
      }
    }
  }

  void gradient(Backward& backward) const override {
    const Var x = backward.in(0);
    const Var weights = backward.in(1);
    const Var dy = backward.d(0);
    backward.add(0, emit(std::make_unique<RowConvOp>(-1), {dy, weights}, dy.type()));
    backward.add(1, emit(std::make_unique<RowConvWeightsOp>(), {x, weights, dy},
                         {Kind::kDense, weights.width()}));
  }

 private:
  Index effort() const override { return 4; }

  Index direction_;
};

}  // namespace

Var row_conv(Var x, Var weights) {
  return emit(std::make_unique<RowConvOp>(1), {x, weights}, rows_like(x, weights.width()));
}

}  // namespace sampan::ops

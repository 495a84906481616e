#include "sampan/ops/end_to_end.h"

#include <algorithm>

#include "sampan/base/error.h"
#include "sampan/graph/plain_op.h"

namespace sampan::ops {
namespace {

class EndToEndOp final : public PlainOp {
 public:
  EndToEndOp(Index offset, Index width)
      : PlainOp("end_to_end", {.per_step = true}), offset_(offset), width_(width) {}

  void compute(Call& call) const override {
    const Value& x = call.in(0);
    if (offset_ < 0 || offset_ + x.width > width_) {
      throw ModelError(text(call.title(), " has ", width_, " columns, but ", call.source(0),
                            " gives ", x.width, " from column ", offset_, " on"));
    }
    Value& y = call.out() = Value::dense(x.structure, width_);
    y.reals = Array<Real>::filled(checked_product(y.rows, width_), 0);
    if (x.rows > 0) copy_numbers(x.row(0), x.size(), y.row(0) + offset_);
  }

  void backward(const GradientCall& call) const override {
    const Value& dx = *call.dx(0);
    if (dx.rows > 0) copy_numbers(call.dy()->row(0) + offset_, dx.size(), dx.row(0));
  }

  bool runs_on_gpu() const override { return true; }

 private:
  Index offset_;
  Index width_;
};

}  // namespace

Var lay_end_to_end(Var x, Index offset, Index width) {
  return emit(std::make_unique<EndToEndOp>(offset, width), {x}, rows_like(x, width));
}

}  // namespace sampan::ops

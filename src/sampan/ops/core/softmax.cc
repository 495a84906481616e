#include "sampan/ops/core/softmax.h"

#include "sampan/graph/op.h"

namespace sampan::ops {
namespace {

Segments innermost_segments(const Value& x, Range samples) {
  const Range inner = x.structure->inner_of(samples);
  return {inner.size(), x.structure->inner_starts().data() + inner.begin};
}

class SoftmaxGradientOp final : public RangeOp {
 public:
  explicit SoftmaxGradientOp(Split split)
      : RangeOp(split == Split::kRows ? "softmax_gradient" : "sequence_softmax_gradient", split,
                {.joins_steps = true}) {}

  void shape(Call& call) const override { call.out() = call.in(0).dense_like(); }

  void run(const Call& call, Range range) const override {
    const RowKernels& kernels = *call.backend().rows;
    const Value& y = call.in(0);
    const Value& dy = call.in(1);
    const Value& dx = call.out();
    if (split() == Split::kRows) {
      const Index r = range.begin;
      kernels.softmax_gradient(y.row(r), dy.row(r), range.size(), y.width, dx.row(r));
    } else {
      kernels.segment_softmax_gradient(innermost_segments(y, range), y.row(0), dy.row(0),
                                       dx.row(0));
    }
  }

  bool may_overwrite(int /*output*/, int /*input*/) const override { return true; }
};

class SoftmaxBase : public RangeOp {
 public:
  SoftmaxBase(std::string_view name, Split split, Real floor)
      : RangeOp(name, split, {.row_wise = split == Split::kRows, .joins_steps = true}),
        floor_(floor) {}

  Real floor() const { return floor_; }

 private:
  Index effort() const final { return 3; }

  Real floor_;
};

class SoftmaxOp : public SoftmaxBase {
 public:
  SoftmaxOp(Split split, Real floor)
      : SoftmaxBase(split == Split::kRows ? "softmax" : "sequence_softmax", split, floor) {}

  void shape(Call& call) const override {
    if (split() == Split::kSamples) call.check_width(0, 1);
    call.out() = call.in(0).dense_like();
  }

  void run(const Call& call, Range range) const override {
    const RowKernels& kernels = *call.backend().rows;
    const Value& x = call.in(0);
    const Value& y = call.out();
    if (split() == Split::kRows) {
      kernels.softmax(x.row(range.begin), range.size(), x.width, floor(), y.row(range.begin));
    } else {
      kernels.segment_softmax(innermost_segments(x, range), x.row(0), floor(), y.row(0));
    }
  }

  void gradient(Backward& backward) const override {
    const Var y = backward.out(0);
    backward.add(0,
                 emit(std::make_unique<SoftmaxGradientOp>(split()), {y, backward.d(0)}, y.type()));
  }

  bool may_overwrite(int /*output*/, int /*input*/) const override { return true; }
};

class CrossEntropyGradientOp final : public RangeOp {
 public:
  explicit CrossEntropyGradientOp(bool through_softmax)
      : RangeOp(through_softmax ? "softmax_cross_entropy_gradient" : "cross_entropy_gradient",
                Split::kRows),
        through_softmax_(through_softmax) {}

  void shape(Call& call) const override { call.out() = call.in(0).dense_like(); }

  void run(const Call& call, Range rows) const override {
    const Value& p = call.in(0);
    const RowKernels& kernels = *call.backend().rows;
    const Index r = rows.begin;
    (through_softmax_ ? kernels.softmax_cross_entropy_gradient : kernels.cross_entropy_gradient)(
        p.row(r), call.in(1).ids.data() + r, call.in(2).row(r), rows.size(), p.width,
        call.out().row(r));
  }

  bool may_overwrite(int /*output*/, int input) const override { return input == 0; }

 private:
  bool through_softmax_;
};

class CrossEntropyOp final : public RangeOp {
 public:
  CrossEntropyOp() : RangeOp("cross_entropy", Split::kRows, {.row_wise = true}) {}

  void shape(Call& call) const override {
    call.check_aligned();
    call.out() = Value::dense(call.in(0).structure, 1);
  }

  void run(const Call& call, Range rows) const override {
    const Value& p = call.in(0);
    const Array<Index>& labels = call.in(1).ids;
    for (Index r = rows.begin; r < rows.end; ++r) call.check_id(1, r, labels[r], p.width);
    call.backend().rows->cross_entropy(p.row(rows.begin), &labels[rows.begin], rows.size(), p.width,
                                       call.out().row(rows.begin));
  }

  void gradient(Backward& backward) const override {
    const Var p = backward.in(0);
    backward.add(0, emit(std::make_unique<CrossEntropyGradientOp>(false),
                         {p, backward.in(1), backward.d(0)}, p.type()));
  }
};

class SoftmaxCrossEntropyOp final : public SoftmaxBase, public SoftmaxCrossEntropy {
 public:
  explicit SoftmaxCrossEntropyOp(Real floor)
      : SoftmaxBase("softmax_cross_entropy", Split::kRows, floor) {}

  void shape(Call& call) const override {
    call.check_aligned();
    call.out(0) = Value::dense(call.in(0).structure, 1);
    call.out(1) = call.in(0).dense_like();
  }

  void run(const Call& call, Range rows) const override {
    const Value& x = call.in(0);
    const Array<Index>& labels = call.in(1).ids;
    for (Index r = rows.begin; r < rows.end; ++r) call.check_id(1, r, labels[r], x.width);
    call.backend().rows->softmax_cross_entropy(x.row(rows.begin), &labels[rows.begin], rows.size(),
                                               x.width, floor(), call.out(1).row(rows.begin),
                                               call.out(0).row(rows.begin));
  }

  void gradient(Backward& backward) const override {
    const Var p = backward.out(1);
    backward.add(0, emit(std::make_unique<CrossEntropyGradientOp>(true),
                         {p, backward.in(1), backward.d(0)}, p.type()));
  }

  bool may_overwrite(int output, int input) const override { return output == 1 && input == 0; }
};

}  // namespace

Var softmax(Var x, Real floor) {
  return emit(std::make_unique<Tagged<Softmax, SoftmaxOp>>(Split::kRows, floor), {x},
              rows_like(x, x.width()))
      .shaped_like(x);
}

Var sequence_softmax(Var x, Real floor) {
  return emit(std::make_unique<SoftmaxOp>(Split::kSamples, floor), {x}, rows_like(x, 1));
}

Var cross_entropy(Var probabilities, Var labels) {
  return emit(std::make_unique<CrossEntropyOp>(), {probabilities, labels},
              rows_like(probabilities, 1));
}

Var softmax_cross_entropy(Var logits, Var labels, Real floor) {
  return logits.graph->add(std::make_unique<SoftmaxCrossEntropyOp>(floor), {logits, labels},
                           {rows_like(logits, 1), rows_like(logits, logits.width())})[0];
}

Real softmax_floor(const Op& op) { return static_cast<const SoftmaxBase&>(op).floor(); }

}  // namespace sampan::ops

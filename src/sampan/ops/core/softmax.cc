#include "sampan/ops/core/softmax.h"

#include <algorithm>
#include <cmath>

#include "sampan/backend/device_batch.h"
#include "sampan/backend/rows.h"
#include "sampan/graph/op.h"

namespace sampan::ops {
namespace {

// Calls each(first row, count, width) for the matrices whose rows are normalised one by one.
template <class Function>
void for_each_block(const Value& x, Split split, Range range, const Function& each) {
  if (split == Split::kRows) {
    each(range.begin, range.size(), x.width);
    return;
  }
  const std::vector<Index>& starts = x.structure->inner_starts();
  const Range inner = x.structure->inner_of(range);
  for (Index i = inner.begin; i < inner.end; ++i) {
    if (starts[i + 1] > starts[i]) each(starts[i], 1, starts[i + 1] - starts[i]);
  }
}

Segments innermost_segments(const Value& x, Range samples) {
  const Range inner = x.structure->inner_of(samples);
  return {inner.size(), x.structure->inner_starts().data() + inner.begin};
}

class SoftmaxGradientOp final : public RangeOp {
 public:
  explicit SoftmaxGradientOp(Split split)
      : RangeOp(split == Split::kRows ? "softmax_gradient" : "sequence_softmax_gradient", split) {}

  void shape(Call& call) const override { call.out() = call.in(0).dense_like(); }

  void run(const Call& call, Range range) const override {
    if (call.gpu() != nullptr && split() == Split::kSamples) {
      call.gpu()->batch->segment_softmax_gradient(innermost_segments(call.in(0), range),
                                                  call.in(0).row(0), call.in(1).row(0),
                                                  call.out().row(0));
      return;
    }
    for_each_block(call.in(0), split(), range, [&](Index row, Index count, Index width) {
      call.backend().rows->softmax_gradient(call.in(0).row(row), call.in(1).row(row), count, width,
                                            call.out().row(row));
    });
  }

  bool may_overwrite(int /*output*/, int /*input*/) const override { return true; }

  bool runs_on_gpu() const override { return true; }
};

class SoftmaxOp final : public RangeOp {
 public:
  explicit SoftmaxOp(Split split)
      : RangeOp(split == Split::kRows ? kSoftmax : "sequence_softmax", split,
                {.row_wise = split == Split::kRows}) {}

  void shape(Call& call) const override {
    if (split() == Split::kSamples) call.check_width(0, 1);
    call.out() = call.in(0).dense_like();
  }

  void run(const Call& call, Range range) const override {
    if (call.gpu() != nullptr && split() == Split::kSamples) {
      call.gpu()->batch->segment_softmax(innermost_segments(call.in(0), range), call.in(0).row(0),
                                         call.out().row(0));
      return;
    }
    for_each_block(call.in(0), split(), range, [&](Index row, Index count, Index width) {
      call.backend().rows->softmax(call.in(0).row(row), count, width, call.out().row(row));
    });
  }

  void gradient(Backward& backward) const override {
    const Var y = backward.out(0);
    backward.add(0,
                 emit(std::make_unique<SoftmaxGradientOp>(split()), {y, backward.d(0)}, y.type()));
  }

  bool may_overwrite(int /*output*/, int /*input*/) const override { return true; }

  bool runs_on_gpu() const override { return true; }

 private:
  Index effort() const override { return 3; }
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
    const Array<Index>& labels = call.in(1).ids;
    const Value& dy = call.in(2);
    const Value& dx = call.out();
    if (through_softmax_) {
      call.backend().rows->softmax_cross_entropy_gradient(p.row(rows.begin), &labels[rows.begin],
                                                          dy.row(rows.begin), rows.size(), p.width,
                                                          dx.row(rows.begin));
      return;
    }
    if (const GpuModule* gpu = call.gpu()) {
      gpu->batch->cross_entropy_gradient(p.row(rows.begin), &labels[rows.begin], dy.row(rows.begin),
                                         rows.size(), p.width, dx.row(rows.begin));
      return;
    }
    for (Index r = rows.begin; r < rows.end; ++r) {
      const Real slope = -*dy.row(r) / p.row(r)[labels[r]];
      std::fill_n(dx.row(r), dx.width, 0);
      dx.row(r)[labels[r]] = slope;
    }
  }

  bool may_overwrite(int /*output*/, int input) const override { return input == 0; }

  bool runs_on_gpu() const override { return true; }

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
    if (const GpuModule* gpu = call.gpu()) {
      gpu->batch->cross_entropy(p.row(rows.begin), &labels[rows.begin], rows.size(), p.width,
                                call.out().row(rows.begin));
      return;
    }
    for (Index r = rows.begin; r < rows.end; ++r)
      *call.out().row(r) = -std::log(p.row(r)[labels[r]]);
  }

  void gradient(Backward& backward) const override {
    const Var p = backward.in(0);
    backward.add(0, emit(std::make_unique<CrossEntropyGradientOp>(false),
                         {p, backward.in(1), backward.d(0)}, p.type()));
  }

  bool runs_on_gpu() const override { return true; }
};

class SoftmaxCrossEntropyOp final : public RangeOp {
 public:
  SoftmaxCrossEntropyOp() : RangeOp(kSoftmaxCrossEntropy, Split::kRows, {.row_wise = true}) {}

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
                                               x.width, call.out(1).row(rows.begin),
                                               call.out(0).row(rows.begin));
  }

  void gradient(Backward& backward) const override {
    const Var p = backward.out(1);
    backward.add(0, emit(std::make_unique<CrossEntropyGradientOp>(true),
                         {p, backward.in(1), backward.d(0)}, p.type()));
  }

  bool may_overwrite(int output, int input) const override { return output == 1 && input == 0; }

  bool runs_on_gpu() const override { return true; }

 private:
  Index effort() const override { return 3; }
};

}  // namespace

Var softmax(Var x) {
  return emit(std::make_unique<SoftmaxOp>(Split::kRows), {x}, rows_like(x, x.width()));
}

Var sequence_softmax(Var x) {
  return emit(std::make_unique<SoftmaxOp>(Split::kSamples), {x}, rows_like(x, 1));
}

Var cross_entropy(Var probabilities, Var labels) {
  return emit(std::make_unique<CrossEntropyOp>(), {probabilities, labels},
              rows_like(probabilities, 1));
}

Var softmax_cross_entropy(Var logits, Var labels) {
  return logits.graph->add(std::make_unique<SoftmaxCrossEntropyOp>(), {logits, labels},
                           {rows_like(logits, 1), rows_like(logits, logits.width())})[0];
}

}  // namespace sampan::ops

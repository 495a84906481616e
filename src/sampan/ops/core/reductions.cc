// Sums, maxima and norms, and the softmax and the cross-entropy that build on them.

#include "sampan/ops/core/reductions.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "sampan/backend/parallel.h"
#include "sampan/backend/rows.h"
#include "sampan/graph/op.h"
#include "sampan/ops/core/arithmetic.h"
#include "sampan/ops/core/axes.h"
#include "sampan/ops/core/dot.h"
#include "sampan/ops/core/elementwise.h"
#include "sampan/ops/core/graph_io.h"
#include "sampan/ops/core/shapes.h"
#include "sampan/ops/core/softmax.h"
#include "sampan/ops/registry.h"

namespace sampan::ops {
namespace {

enum class Reduction : char { kSum, kMax, kNorm };
constexpr std::array kReductionNames{"reduce_sum", "reduce_max", "batched_norms"};

Var reduce_groups(Reduction reduction, Var x, Index groups);

Real norm(const Real* x, Index count) {
  constexpr Real kLeastSafeSquare = 1e-25;
  const Real square = dot(x, x, count);
  if (square >= kLeastSafeSquare && std::isfinite(square)) return std::sqrt(square);
  double sum = 0;
  for (Index j = 0; j < count; ++j) sum += static_cast<double>(x[j]) * x[j];
  return static_cast<Real>(std::sqrt(sum));
}

// Reduces each of the `groups` equal parts of a row to one number.
class ReduceOp : public RangeOp {
 public:
  ReduceOp(Reduction reduction, Index groups)
      : RangeOp(kReductionNames[static_cast<int>(reduction)], Split::kRows,
                {.row_wise = true, .host_memory = reduction == Reduction::kNorm}),
        reduction_(reduction),
        groups_(groups) {}

  void shape(Call& call) const override {
    call.check_width(0, call.in(0).width / groups_ * groups_);
    call.out() = call.in(0).with_width(groups_);
  }

  void run(const Call& call, Range rows) const override {
    const RowKernels& kernels = *call.backend().rows;
    const Real* x = call.in(0).row(rows.begin);
    Real* y = call.out().row(rows.begin);
    const Index count = rows.size() * groups_;
    const Index size = call.in(0).width / groups_;
    if (reduction_ == Reduction::kSum) {
      kernels.row_sums(x, count, size, y);
    } else if (reduction_ == Reduction::kMax) {
      kernels.row_maxima(x, count, size, y, Array<Index>(count).data());
    } else {
      for (Index i = 0; i < count; ++i) y[i] = norm(x + (i * size), size);
    }
  }

  // Equal maxima share the gradient.
  void gradient(Backward& backward) const override {
    const Var x = backward.in(0);
    const Var dy = backward.d(0);
    const auto repeated = [&](Var y) {
      return groups_ == 1 ? y
                          : broadcast_to(y.with_dims({groups_, 1}), {groups_, x.width() / groups_});
    };
    if (reduction_ == Reduction::kSum) {
      backward.add(0, groups_ == 1 ? zeros_like(x) + dy : repeated(dy));
    } else if (reduction_ == Reduction::kMax) {
      const Var is_max = equal(x, repeated(backward.out(0)));
      backward.add(0, is_max * repeated(dy / reduce_groups(Reduction::kSum, is_max, groups_)));
    } else {
      backward.add(0, x * repeated(divide_or_zero(dy, backward.out(0))));
    }
  }

 private:
  Reduction reduction_;
  Index groups_;
};

class ColumnSumsOp final : public Op {
 public:
  explicit ColumnSumsOp(Index width) : Op("column_sums"), width_(width) {}

  void compute(Call& call) const override {
    const Value& x = call.in(0);
    const Index width = width_ != kVaries ? width_ : x.width;
    call.out() = Value::matrix(1, width);
    call.allocate();
    const Array<Real>& sums = call.out().reals;
    sum_over_rows(call.backend(), width == x.width ? x.rows : x.size() / width, width,
                  {sums.begin(), sums.end()}, [&](Range rows, Real* part) {
                    call.backend().rows->column_sums({x.row(0) + (rows.begin * width), width},
                                                     rows.size(), width, part);
                  });
  }

 private:
  Index width_;
};

Var reduce_groups(Reduction reduction, Var x, Index groups) {
  if (groups == x.width() && reduction != Reduction::kNorm) return x;
  auto op = groups == 1 && reduction == Reduction::kSum
                ? std::make_unique<Tagged<RowSums, ReduceOp>>(reduction, groups)
                : std::make_unique<ReduceOp>(reduction, groups);
  return emit(std::move(op), {x}, rows_like(x, groups));
}

// For each axis of a row, whether it is reduced.
using AxisSet = std::vector<bool>;

AxisSet chosen_axes(const OpArguments& op) {
  AxisSet axes(op.inputs[0].dims().size());
  for (const Index axis : op.attrs.integers("axis")) {
    const Index own = row_axis(op.inputs[0], axis);
    if (axes[own]) op.graph.refuse("axis ", axis, " is given twice");
    axes[own] = true;
  }
  return axes;
}

// The reduced axes stay, with extent 1.
Var reduce(Reduction reduction, Var x, const AxisSet& axes) {
  Dims dims = x.dims();
  std::vector<Index> order;
  for (const bool reduced : {false, true}) {
    for (Index i = 0; i < std::ssize(dims); ++i) {
      if (axes[i] != reduced) continue;
      order.push_back(i);
      if (reduced) dims[i] = 1;
    }
  }
  return reduce_groups(reduction, as_row(permute(x, order)), product_of(dims)).with_dims(dims);
}

Var sum_over(Var x, const AxisSet& axes) { return reduce(Reduction::kSum, x, axes); }

Var max_over(Var x, const AxisSet& axes) { return reduce(Reduction::kMax, x, axes); }

Var min_over(Var x, const AxisSet& axes) {
  return affine(max_over(affine(as_row(x), -1), axes), -1);
}

Var mean_over(Var x, const AxisSet& axes) {
  const Var sums = sum_over(x, axes);
  return affine(sums, static_cast<Real>(sums.width()) / static_cast<Real>(product_of(x.dims())));
}

// What to subtract so that no exponential overflows. It is finite, since inf - inf is NaN.
Var safe_shift(Var x, const AxisSet& axes) {
  constexpr Real kLargest = std::numeric_limits<Real>::max();
  return clamp(max_over(stop_gradient(x), axes), -kLargest, kLargest);
}

Var log_sum_of_exp(Var shifted, const AxisSet& axes) {
  return activate(sum_over(activate(shifted, Activation::kExp), axes), Activation::kLog);
}

Var logsumexp_over(Var x, const AxisSet& axes) {
  const Var shift = safe_shift(x, axes);
  return log_sum_of_exp(broadcasting(x, shift, operator-), axes) + shift;
}

Var log_softmax_over(Var x, const AxisSet& axes) {
  const Var shifted = broadcasting(x, safe_shift(x, axes), operator-);
  return broadcasting(shifted, log_sum_of_exp(shifted, axes), operator-);
}

Var softmax_over(Var x, const AxisSet& axes) {
  if (x.has_rows() && std::ranges::count(axes, false) == 0) {
    return softmax(x, kNoSoftmaxFloor).with_dims(x.dims());
  }
  const Var powers = activate(broadcasting(x, safe_shift(x, axes), operator-), Activation::kExp);
  return broadcasting(powers, sum_over(powers, axes), operator/);
}

using AxisFunction = Var (*)(Var, const AxisSet&);

OpDefinition reducing(AxisFunction function) {
  using enum AttributeSpec::Type;
  return {1, {{"axis", kIntegers}, {"keepdims", kFlag}}, [function](const OpArguments& op) {
            const AxisSet axes = chosen_axes(op);
            const Var y = function(op.inputs[0], axes);
            Dims dims;
            for (std::size_t i = 0; i < axes.size(); ++i) {
              if (!axes[i] || op.attrs.flag("keepdims")) dims.push_back(y.dims()[i]);
            }
            return y.with_dims(dims);
          }};
}

OpDefinition normalising(AxisFunction function) {
  return {1, {{"axis", AttributeSpec::Type::kIntegers}}, [function](const OpArguments& op) {
            return function(op.inputs[0], chosen_axes(op));
          }};
}

Var cross_entropy_of_ids(const OpArguments& op) {
  const Var logits = op.inputs[0];
  if (!logits.has_rows() || logits.dims().size() != 1) {
    op.graph.refuse("with ids as labels, the logits must have the shape (-1, classes), but have ",
                    numpy_shape(logits));
  }
  require_same_level(op.inputs);
  return softmax_cross_entropy(logits, op.inputs[1], kNoSoftmaxFloor).with_dims({});
}

Var one_hot_op(const OpArguments& op) {
  const Index count = op.attrs.integer("num_classes");
  if (count < 1) op.graph.refuse("num_classes is ", count, ", but must be at least 1");
  return one_hot(op.inputs[0], count);
}

}  // namespace

Var sum_last_axis(Var x) {
  Dims dims = x.dims();
  dims.pop_back();
  return reduce_groups(Reduction::kSum, as_row(x), product_of(dims)).with_dims(dims);
}

Var row_sums(Var x) { return reduce_groups(Reduction::kSum, x, 1); }

Var batched_norms(Var x, Index count) { return reduce_groups(Reduction::kNorm, x, count); }

Var column_sums(Var x, Index width) {
  return emit(std::make_unique<ColumnSumsOp>(width), {x},
              {Kind::kDense, width != kVaries ? width : x.width()});
}

OpDefinitions reduction_ops() {
  return {
      {"sum", reducing(sum_over)},
      {"mean", reducing(mean_over)},
      {"max", reducing(max_over)},
      {"min", reducing(min_over)},
      {"logsumexp", reducing(logsumexp_over)},
      {"softmax", normalising(softmax_over)},
      {"log_softmax", normalising(log_softmax_over)},
      {"cross_entropy", {.inputs = 2, .build = cross_entropy_of_ids, .id_inputs = input_bit(1)}},
      {"one_hot", {1, {{"num_classes", AttributeSpec::Type::kInteger}}, one_hot_op, input_bit(0)}},
  };
}

}  // namespace sampan::ops

#include "sampan/ops/core/require.h"

#include <algorithm>

#include "sampan/base/error.h"
#include "sampan/graph/op.h"

namespace sampan::ops {
namespace {

class RequireOp : public RangeOp {
 public:
  explicit RequireOp(bool host_memory = false)
      : RangeOp("require", Split::kRows,
                {.row_wise = true, .copies_rows = true, .host_memory = host_memory}) {}

  void shape(Call& call) const override { call.out() = call.in(0).dense_like(); }

  void run(const Call& call, Range rows) const override {
    const Value& x = call.in(0);
    copy_numbers(x.row(rows.begin), rows.size() * x.width, call.out().row(rows.begin));
  }

  void gradient(Backward& backward) const final { backward.add(0, backward.d(0)); }
};

class RequireWithinOp final : public RequireOp {
 public:
  RequireWithinOp(Real low, Real high, std::string what, std::string must)
      : RequireOp(/*host_memory=*/true),
        low_(low),
        high_(high),
        what_(std::move(what)),
        must_(std::move(must)) {}

  void run(const Call& call, Range rows) const override {
    const Value& x = call.in(0);
    for (Index r = rows.begin; r < rows.end; ++r) {
      for (const Real* number = x.row(r); number != x.row(r + 1); ++number) {
        if (*number < low_ || *number > high_) {
          throw DataError(text(call.title(), ", sample ", x.batch_sample(r), ": ", what_, " is ",
                               *number, ", but must be ", must_));
        }
      }
    }
    RequireOp::run(call, rows);
  }

 private:
  Real low_;
  Real high_;
  std::string what_;
  std::string must_;
};

class RequireNoNanOp final : public RequireOp {
 public:
  void run(const Call& call, Range rows) const override {
    call.check_no_nan(0, rows);
    RequireOp::run(call, rows);
  }
};

class RequireWidthOp final : public RequireOp {
 public:
  explicit RequireWidthOp(Index width) : width_(width) {}

  void shape(Call& call) const override {
    call.check_width(0, width_);
    RequireOp::shape(call);
  }

 private:
  Index width_;
};

}  // namespace

Var require_within(Var x, Real low, Real high, std::string what, std::string must) {
  return emit(std::make_unique<RequireWithinOp>(low, high, std::move(what), std::move(must)), {x},
              rows_like(x, x.width()));
}

Var require_no_nan(Var x) {
  return emit(std::make_unique<RequireNoNanOp>(), {x}, rows_like(x, x.width()));
}

Var require_width(Var x, Index width) {
  if (x.width() == width) return x;
  return emit(std::make_unique<RequireWidthOp>(width), {x}, rows_like(x, width));
}

std::pair<Var, Var> equally_wide(Var a, Var b) {
  if (a.width() != 1 && b.width() != 1) return {a, b};
  return {require_width(a, 1), require_width(b, 1)};
}

}  // namespace sampan::ops

#include "sampan/ops/core/require.h"

#include <functional>

#include "sampan/base/error.h"
#include "sampan/graph/op.h"

namespace sampan::ops {
namespace {

// A check of the rows' width, unless that is kVaries, and optionally of their numbers.
class RequireOp final : public RangeOp {
 public:
  using Check = std::function<void(const Call&, Range rows)>;

  RequireOp(Index width, Check check, bool host_memory)
      : RangeOp("require", Split::kRows,
                {.row_wise = true, .copies_rows = true, .host_memory = host_memory}),
        width_(width),
        check_(std::move(check)) {}

  void shape(Call& call) const override {
    if (width_ != kVaries) call.check_width(0, width_);
    call.out() = call.in(0).dense_like();
  }

  void run(const Call& call, Range rows) const override {
    if (check_) check_(call, rows);
    const Value& x = call.in(0);
    copy_numbers(x.row(rows.begin), rows.size() * x.width, call.out().row(rows.begin));
  }

  void gradient(Backward& backward) const override { backward.add(0, backward.d(0)); }

 private:
  Index width_;
  Check check_;
};

}  // namespace

Var require_within(Var x, Real low, Real high, const std::string& what, const std::string& must) {
  const auto check = [=](const Call& call, Range rows) {
    const Value& given = call.in(0);
    for (Index r = rows.begin; r < rows.end; ++r) {
      for (const Real* number = given.row(r); number != given.row(r + 1); ++number) {
        if (*number < low || *number > high) {
          throw DataError(text(call.title(), ", sample ", given.batch_sample(r), ": ", what, " is ",
                               *number, ", but must be ", must));
        }
      }
    }
  };
  return emit(std::make_unique<RequireOp>(kVaries, check, true), {x}, rows_like(x, x.width()));
}

Var require_no_nan(Var x) {
  const auto check = [](const Call& call, Range rows) { call.check_no_nan(0, rows); };
  return emit(std::make_unique<RequireOp>(kVaries, check, false), {x}, rows_like(x, x.width()));
}

Var require_width(Var x, Index width) {
  if (x.width() == width) return x;
  return emit(std::make_unique<RequireOp>(width, nullptr, false), {x}, rows_like(x, width));
}

std::pair<Var, Var> equally_wide(Var a, Var b) {
  if (a.width() != 1 && b.width() != 1) return {a, b};
  return {require_width(a, 1), require_width(b, 1)};
}

}  // namespace sampan::ops

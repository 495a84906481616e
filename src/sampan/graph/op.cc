#include "sampan/graph/op.h"

#include "sampan/base/error.h"
#include "sampan/base/thread_pool.h"

namespace sampan {
namespace {

Index item_count(const Call& call, Split split) {
  if (split == Split::kWhole) return 1;
  return split == Split::kRows ? call.out().rows : call.out().structure->samples();
}

Index numbers_in(const Value& value) {
  return value.kind == Kind::kSparse ? value.ids.size() : value.size();
}

}  // namespace

void Op::gradient(Backward& /*backward*/) const {
  expect(false, "an op that is asked for its gradient has a rule");
}

void RangeOp::compute(Call& call) const {
  shape(call);
  call.allocate();
  run_parallel(call, {0, item_count(call, split_)});
}

void RangeOp::run_parallel(const Call& call, Range range) const {
  if (range.empty()) return;
  Index numbers = 0;
  for (int i = 0; i < call.input_count(); ++i) {
    if (call.has(i) && call.in(i).structure && reads_data(i)) numbers += numbers_in(call.in(i));
  }
  for (const Value* output : call.outputs) numbers += numbers_in(*output);
  const Index item_cost = effort() * divide_up(numbers, item_count(call, split_));
  parallel_ranges(range.size(), item_cost, [&](Range part) {
    run(call, {range.begin + part.begin, range.begin + part.end});
  });
}

void DriverOp::compute(Call& /*call*/) const { expect(false, "a driver runs only with its loop"); }

}  // namespace sampan

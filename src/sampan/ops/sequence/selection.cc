#include "sampan/ops/sequence/selection.h"

#include <algorithm>

#include "sampan/backend/rows.h"

namespace sampan::ops {
namespace {

Split split_of(const Selector& selector) {
  return selector.reads_guides || selector.changes_samples ? Split::kWhole : Split::kSamples;
}

// Inputs: the shape of x, the guides, the gradient of the result.
class ScatterRowsOp final : public RangeOp {
 public:
  ScatterRowsOp(Selector selector, int last)
      : RangeOp("scatter_rows", split_of(selector),
                {.per_step = selector.changes_samples,
                 .shape_only = selector.reads_guides ? input_bit(0) : ~input_bit(last),
                 .host_memory = selector.reads_guides}),
        selector_(std::move(selector)) {}

  void shape(Call& call) const override {
    const Value& dy = *call.inputs.back();
    call.index = selector_.choose(call).index;
    call.out() = Value::dense(call.in(0).structure, dy.width / selector_.pieces);
    if (selector_.pieces == 1) call.out().dims = dy.dims;
  }

  void run(const Call& call, Range samples) const override {
    const Value& dy = *call.inputs.back();
    const Value& dx = call.out();
    const bool whole = split() == Split::kWhole;
    const Range from = whole ? Range{0, dy.rows} : dy.structure->rows_of(samples);
    const Range to = whole ? Range{0, dx.rows} : dx.structure->rows_of(samples);
    fill_reals(dx.row(to.begin), to.size() * dx.width, 0);
    call.backend().rows->scatter_add(dy.row(from.begin),
                                     call.index.data() + (from.begin * selector_.pieces),
                                     from.size() * selector_.pieces, dx.width, dx.row(0));
  }

 private:
  Selector selector_;
};

class SelectRowsOp : public RangeOp {
 public:
  explicit SelectRowsOp(Selector selector)
      : RangeOp(selector.name, split_of(selector),
                {.per_step = selector.changes_samples,
                 .copies_rows = selector.pieces == 1,
                 .shape_only = selector.reads_guides ? 0 : ~input_bit(0),
                 .host_memory = selector.reads_guides}),
        selector_(std::move(selector)) {}

  void shape(Call& call) const override {
    const Value& x = call.in(0);
    Selection selection = selector_.choose(call);
    call.index = std::move(selection.index);
    call.out() = Value::dense(selection.structure, checked_product(x.width, selector_.pieces));
    call.out().kind = x.kind;
    if (selector_.pieces == 1) call.out().dims = x.dims;
  }

  void run(const Call& call, Range samples) const override {
    const Value& x = call.in(0);
    const Value& y = call.out();
    const Range rows = split() == Split::kWhole ? Range{0, y.rows} : y.structure->rows_of(samples);
    const Range pieces{rows.begin * selector_.pieces, rows.end * selector_.pieces};
    if (x.kind == Kind::kDense) {
      call.backend().rows->gather(x.row(0), call.index.data() + pieces.begin, pieces.size(),
                                  x.width, y.row(rows.begin));
      return;
    }
    for (Index i = pieces.begin; i < pieces.end; ++i) {
      for (Index j = 0; j < x.width; ++j) {
        y.ids[(i * x.width) + j] = call.index[i] < 0 ? -1 : x.ids[(call.index[i] * x.width) + j];
      }
    }
  }

  void gradient(Backward& backward) const override {
    const Var x = backward.in(0);
    std::vector<Var> inputs{x.layout()};
    for (int i = 1; i < backward.input_count(); ++i) inputs.push_back(backward.in(i));
    inputs.push_back(backward.d(0));
    backward.add(0, emit(std::make_unique<ScatterRowsOp>(selector_, backward.input_count()), inputs,
                         x.type()));
  }
  OpAttributes attributes() const override { return selector_.attributes; }

 private:
  Selector selector_;
};

}  // namespace

Var select_rows(Var x, const std::vector<Var>& guides, const Type& result, Selector selector) {
  std::vector<Var> inputs{x};
  for (const Var& guide : guides) {
    inputs.push_back(guide && !selector.reads_guides ? guide.layout() : guide);
  }
  if (selector.expands_samples) {
    return emit(std::make_unique<Tagged<ExpandSamples, SelectRowsOp>>(std::move(selector)), inputs,
                result);
  }
  if (selector.takes_first_rows) {
    return emit(std::make_unique<Tagged<FirstRows, SelectRowsOp>>(std::move(selector)), inputs,
                result);
  }
  if (selector.takes_last_rows) {
    return emit(std::make_unique<Tagged<LastRows, SelectRowsOp>>(std::move(selector)), inputs,
                result);
  }
  return emit(std::make_unique<SelectRowsOp>(std::move(selector)), inputs, result);
}

}  // namespace sampan::ops

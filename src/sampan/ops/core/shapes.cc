#include "sampan/ops/core/shapes.h"

#include <algorithm>
#include <numeric>

#include "sampan/backend/matmul.h"
#include "sampan/backend/rows.h"
#include "sampan/base/error.h"
#include "sampan/graph/op.h"
#include "sampan/ops/core/elementwise.h"

namespace sampan::ops {
namespace {

constexpr Traits kConstant{.differentiable = false, .shape_only = input_bit(0)};

// A width of kVaries is that of the input.
class FillOp final : public RangeOp {
 public:
  FillOp(Kind kind, Index width, double number)
      : RangeOp("fill", Split::kRows, kConstant), kind_(kind), width_(width), number_(number) {}

  void shape(Call& call) const override {
    call.out() = width_ == kVaries ? call.in(0).dense_like() : call.in(0).with_width(width_);
    call.out().kind = kind_;
  }

  void run(const Call& call, Range rows) const override {
    const Value& y = call.out();
    if (kind_ == Kind::kIds) {
      std::fill_n(y.ids.data() + rows.begin, rows.size(), static_cast<Index>(number_));
    } else {
      fill_reals(y.row(rows.begin), rows.size() * y.width, static_cast<Real>(number_));
    }
  }
  OpAttributes attributes() const override { return {{"number", number_}}; }

 private:
  Kind kind_;
  Index width_;
  double number_;
};

class SamplesOp final : public RangeOp {
 public:
  SamplesOp() : RangeOp("samples_of", Split::kRows, kConstant) {}

  void shape(Call& call) const override {
    call.out() = Value::dense(call.in(0).structure->collapsed(), 0);
  }
  void run(const Call& /*call*/, Range /*rows*/) const override {}
};

Value like_model(const Call& call, Index width) {
  return width == kVaries ? call.in(1).dense_like() : Value::dense(call.in(1).structure, width);
}

// The numbers of input 0 in the shape that a function gives. Input 1 is an optional model.
class ReshapeOp final : public RangeOp {
 public:
  ReshapeOp(std::string_view name, Shaper shaper, Index width, bool changes_samples)
      : RangeOp(name, changes_samples ? Split::kWhole : Split::kSamples,
                {.per_step = changes_samples, .shape_only = input_bit(1)}),
        shaper_(std::move(shaper)),
        width_(width) {}

  void shape(Call& call) const override {
    call.out() = shaper_(call, width_);
    call.out().kind = call.in(0).kind;
    if (split() != Split::kWhole) return;
    call.out().reals = call.in(0).reals;
    call.out().ids = call.in(0).ids;
    call.out().packs = call.in(0).packs;
  }

  void run(const Call& call, Range samples) const override {
    if (split() == Split::kWhole) return;
    const Value& x = call.in(0);
    const Value& y = call.out();
    const Range to = y.structure->rows_of(samples);
    if (y.kind == Kind::kIds) {
      const Index first = to.begin * y.width;
      std::copy_n(x.ids.data() + first, to.size() * y.width, y.ids.data() + first);
      return;
    }
    const Real* from = x.row(x.width == y.width ? to.begin : x.structure->first_row(samples.begin));
    if (from != y.row(to.begin)) copy_numbers(from, to.size() * y.width, y.row(to.begin));
  }

  void gradient(Backward& backward) const override {
    const Var x = backward.in(0);
    backward.add(0, emit(std::make_unique<ReshapeOp>("reshape_gradient", like_model, kVaries,
                                                     split() == Split::kWhole),
                         {backward.d(0), x}, rows_like(x, x.width())));
  }

  bool may_overwrite(int /*output*/, int input) const override { return input == 0; }

 private:
  Shaper shaper_;
  Index width_;
};

Value with_model_structure(const Call& call, Index /*width*/) {
  call.check_aligned(1, 0);
  Value result = call.in(0).dense_like();
  result.structure = call.in(1).structure;
  return result;
}

void check_row_width(const Call& call, Index width) {
  if (width > 0) return;
  throw ModelError(
      text(call.title(), " would make rows of ", width, " numbers; it needs at least 1"));
}

Value cut_sequences(const Call& call, Index width) {
  const Value& x = call.in(0);
  const Structure& source = *x.structure;
  if (width == kVaries) width = x.width;
  check_row_width(call, width);
  std::vector<Index> starts{0};
  for (Index sample = 0; sample < source.samples(); ++sample) {
    const Index numbers = source.rows_of(sample).size() * x.width;
    if (numbers % width != 0) {
      throw DataError(text(call.title(), ": sample ", source.origin(sample).sample, " has ",
                           numbers, " numbers, which cannot be cut into rows of ", width));
    }
    starts.push_back(starts.back() + (numbers / width));
  }
  Value result = Value::dense(Structure::sequences(std::move(starts), source.origins()), width);
  if (width == x.width) result.dims = x.dims;
  return result;
}

Value cut_matrix(const Call& call, Index width) {
  const Value& x = call.in(0);
  check_row_width(call, width);
  if (x.size() % width != 0) {
    throw DataError(text(call.title(), ": the batch has ", x.size(),
                         " numbers, which cannot be cut into rows of ", width));
  }
  const Index rows = x.size() / width;
  if (!x.structure) return Value::matrix(rows, width);
  return Value::dense(
      rows == x.structure->samples() ? x.structure->collapsed() : Structure::flat(rows), width);
}

// Input 1, if present, has the shape of the result.
class TransposeOp final : public Op {
 public:
  TransposeOp() : Op("transpose", {.per_step = true, .shape_only = input_bit(1)}) {}

  void compute(Call& call) const override {
    const Value& x = call.in(0);
    Value& y = call.out();
    y = call.has(1) ? call.in(1).dense_like() : Value::matrix(x.width, x.rows);
    if (x.structure && !call.has(1)) y.structure = Structure::flat(x.width);
    call.allocate();
    call.backend().matmul->transpose({x.row(0), x.width}, x.rows, x.width, {y.row(0), y.width});
  }

  void gradient(Backward& backward) const override {
    const Var x = backward.in(0);
    backward.add(0, emit(std::make_unique<TransposeOp>(), {backward.d(0), x}, x.type()));
  }
};

class OneHotOp final : public RangeOp {
 public:
  explicit OneHotOp(Index count)
      : RangeOp("one_hot", Split::kRows, {.row_wise = true, .differentiable = false}),
        count_(count) {}

  void shape(Call& call) const override { call.out() = Value::dense(call.in(0).structure, count_); }

  void run(const Call& call, Range rows) const override {
    std::vector<Index> places(rows.size());
    for (Index i = 0; i < rows.size(); ++i) {
      const Index id = call.in(0).ids[rows.begin + i];
      call.check_id(0, rows.begin + i, id, count_);
      places[i] = (i * count_) + id;
    }
    Real* const out = call.out().row(rows.begin);
    fill_reals(out, rows.size() * count_, 0);
    const auto ones = Array<Real>::filled(rows.size(), 1);
    call.backend().rows->scatter_add(ones.data(), places.data(), rows.size(), 1, out);
  }

 private:
  Index count_;
};

// Of sparse rows, or of ids: as a number each if the width is kVaries, else as one-hot rows.
class DenseRowsOp final : public RangeOp {
 public:
  explicit DenseRowsOp(Index width)
      : RangeOp("to_dense", Split::kRows,
                {.row_wise = true, .differentiable = false, .host_memory = true}),
        width_(width) {}

  void shape(Call& call) const override {
    call.out() = call.in(0).dense_like();
    if (width_ != kVaries) call.out().width = width_;
  }

  void run(const Call& call, Range rows) const override {
    const Value& x = call.in(0);
    const Value& y = call.out();
    std::fill_n(y.row(rows.begin), rows.size() * y.width, 0);
    for (Index r = rows.begin; r < rows.end; ++r) {
      if (x.kind == Kind::kSparse) {
        const Range entries = x.entries_of(r);
        for (Index e = entries.begin; e < entries.end; ++e) {
          call.check_id(0, r, x.ids[e], y.width);
          y.row(r)[x.ids[e]] += x.reals[e];
        }
      } else if (width_ == kVaries) {
        *y.row(r) = static_cast<Real>(x.ids[r]);
      } else {
        call.check_id(0, r, x.ids[r], y.width);
        y.row(r)[x.ids[r]] = 1;
      }
    }
  }

 private:
  Index width_;
};

class TotalOp final : public Op {
 public:
  explicit TotalOp(bool dense) : Op("total"), dense_(dense) {}

  void compute(Call& call) const override {
    std::vector<Value> terms;
    terms.reserve(call.inputs.size());
    for (const Value* term : call.inputs) terms.push_back(*term);
    call.out() = dense_ ? to_dense(sum(terms)) : sum(terms);
  }

 private:
  bool dense_;
};

}  // namespace

Var fill(Var like, Index width, Real number) {
  const Var model = width == kVaries || like.domain() == kGlobal ? like : like.layout();
  return emit(std::make_unique<FillOp>(Kind::kDense, width, number), {model},
              rows_like(like, width));
}

Var fill_ids(Var like, Index id) {
  return emit(std::make_unique<FillOp>(Kind::kIds, 1, static_cast<double>(id)), {like.layout()},
              rows_like(like, 1, Kind::kIds));
}

Var zeros_like(Var x) { return fill(x, x.width(), 0); }

Var samples_of(Var x) {
  return emit(std::make_unique<SamplesOp>(), {x.layout()}, per_sample(x, 0));
}

Var with_layout(Var x, Var like) {
  return emit(std::make_unique<ReshapeOp>("with_layout", with_model_structure, 0, false),
              {x, like.layout()}, rows_like(like, x.width(), x.kind()));
}

Var as_sequences(Var x) {
  return emit(std::make_unique<ReshapeOp>("as_sequences", cut_sequences, kVaries, false), {x},
              restructured(x, 1, x.width(), x.kind()));
}

Var split_rows(Var x, Index width) {
  return emit(std::make_unique<ReshapeOp>("split_rows", cut_sequences, width, false), {x},
              restructured(x, 1, width));
}

Var recut_sequences(Var x, Index width) {
  return emit(std::make_unique<ReshapeOp>("reshape_sequences", cut_sequences, width, false), {x},
              restructured(x, 1, width, x.kind()));
}

Var recut(Var x, Index width) {
  return emit(std::make_unique<ReshapeOp>("reshape", cut_matrix, width, true), {x},
              restructured(x, 0, width, x.kind()));
}

Var regroup(std::string_view name, Var x, Var model, const Type& result, Shaper shaper) {
  return emit(std::make_unique<ReshapeOp>(name, std::move(shaper), result.width, true),
              {x, model ? model.layout() : model}, result);
}

Var join_rows(Var x, Var model, Index width) {
  return emit(std::make_unique<ReshapeOp>("join_rows", like_model, width, false),
              {x, width == kVaries ? model : model.layout()}, rows_like(model, width));
}

Var transpose(Var x, Index rows) {
  return emit(std::make_unique<TransposeOp>(), {x}, restructured(x, 0, rows));
}

Var untransposed(Var matrix) {
  const Node& node = matrix.graph->node(matrix.graph->producer(matrix.id));
  const bool found =
      node.op->as<TransposeOp>() != nullptr && matrix.width() == matrix.dims().back();
  return found ? matrix.graph->var(node.inputs[0]) : Var();
}

Var dense(Var x) {
  if (x.kind() == Kind::kDense) return x;
  const Type type = rows_like(x, x.width());
  if (x.kind() == Kind::kRowSet) return emit(std::make_unique<TotalOp>(true), {x}, type);
  return emit(std::make_unique<DenseRowsOp>(x.width()), {x}, type);
}

Var one_hot(Var ids, Index count) {
  return emit(std::make_unique<OneHotOp>(count), {ids}, rows_like(ids, count));
}

Var total(const std::vector<Var>& terms) {
  const auto is_dense = [](const Var& term) { return term.kind() == Kind::kDense; };
  if (std::all_of(terms.begin(), terms.end(), is_dense)) {
    return std::accumulate(terms.begin() + 1, terms.end(), terms[0]);
  }
  if (terms.size() == 1) return terms[0];
  const bool any_dense = std::any_of(terms.begin(), terms.end(), is_dense);
  return emit(std::make_unique<TotalOp>(false), terms,
              {any_dense ? Kind::kDense : Kind::kRowSet, terms[0].width()});
}

}  // namespace sampan::ops

// Ops on ids, of which a row may hold several, and between ids and numbers.

#include <algorithm>
#include <cmath>
#include <limits>

#include "sampan/graph/op.h"
#include "sampan/graph/transfer.h"
#include "sampan/ops/core/axes.h"
#include "sampan/ops/registry.h"
#include "sampan/ops/sparse/table.h"

namespace sampan::ops {
namespace {

constexpr Traits kOnIds{.row_wise = true, .differentiable = false};
// Every whole number up to this one is a Real.
constexpr Index kLargestExactId = Index{1} << std::numeric_limits<Real>::digits;

class ReplaceIdOp final : public RangeOp {
 public:
  ReplaceIdOp(Index id, Index by) : RangeOp("replace_id", Split::kRows, kOnIds), id_(id), by_(by) {}

  void shape(Call& call) const override {
    call.out() = Value::id_column(call.in(0).structure, call.in(0).width);
  }

  void run(const Call& call, Range rows) const override {
    const Value& x = call.in(0);
    std::replace_copy(x.ids.data() + (rows.begin * x.width), x.ids.data() + (rows.end * x.width),
                      call.out().ids.data() + (rows.begin * x.width), id_, by_);
  }
  OpAttributes attributes() const override { return {{"id", id_}, {"by", by_}}; }

 private:
  Index id_;
  Index by_;
};

class ToRealsOp final : public RangeOp {
 public:
  ToRealsOp() : RangeOp("to_reals", Split::kRows, kOnIds) {}

  void shape(Call& call) const override { call.out() = call.in(0).dense_like(); }

  void run(const Call& call, Range rows) const override {
    const Value& x = call.in(0);
    std::vector<Real> numbers(rows.size() * x.width);
    for (Index i = 0; i < std::ssize(numbers); ++i) {
      const Index id = x.ids[(rows.begin * x.width) + i];
      if (id < -kLargestExactId || id > kLargestExactId) {
        throw DataError(text(call.title(), " computes with real numbers, which are exact up to ",
                             kLargestExactId, ", but ", call.source(0), " has ", id, " in sample ",
                             x.batch_sample(rows.begin + (i / x.width))));
      }
      numbers[i] = static_cast<Real>(id);
    }
    put_reals(numbers, call.out().row(rows.begin));
  }
};

// Rounds towards zero.
class ToIdsOp final : public Op {
 public:
  ToIdsOp() : Op("to_ids", kOnIds) {}

  void compute(Call& call) const override {
    const Value x = to_host(call.in(0));
    call.out() = Value::id_column(x.structure, x.width);
    call.out().allocate();
    for (Index i = 0; i < x.size(); ++i) {
      if (!(std::abs(x.reals[i]) <= static_cast<Real>(kLargestExactId))) {
        throw DataError(text(call.title(), " makes ids of numbers up to ", kLargestExactId,
                             ", but ", call.source(0), " has ", x.reals[i], " in sample ",
                             x.batch_sample(i / x.width)));
      }
      call.out().ids[i] = static_cast<Index>(x.reals[i]);
    }
  }
};

// Leaves some ids out of each sequence, optionally after merging neighbours that are equal.
class DropIdsOp final : public Op {
 public:
  DropIdsOp(std::vector<Index> dropped, bool merges)
      : Op("drop_ids", {.differentiable = false}), dropped_(std::move(dropped)), merges_(merges) {
    std::ranges::sort(dropped_);
  }

  void compute(Call& call) const override {
    const Value& x = call.in(0);
    call.check_width(0, 1);
    std::vector<Index> kept;
    std::vector<Index> starts{0};
    for (Index sample = 0; sample < x.structure->samples(); ++sample) {
      const Range rows = x.structure->rows_of(sample);
      for (Index r = rows.begin; r < rows.end; ++r) {
        const bool repeats = merges_ && r > rows.begin && x.ids[r] == x.ids[r - 1];
        if (!repeats && !std::ranges::binary_search(dropped_, x.ids[r])) kept.push_back(x.ids[r]);
      }
      starts.push_back(std::ssize(kept));
    }
    call.out() = Value::id_column(Structure::sequences(std::move(starts), x.structure->origins()));
    call.out().ids = Array<Index>::copy_of(kept);
  }

 private:
  std::vector<Index> dropped_;
  bool merges_;
};

Var replace_id(const OpArguments& op) {
  return emit(std::make_unique<ReplaceIdOp>(op.attrs.integer("id"), op.attrs.integer("by")),
              op.inputs, op.inputs[0].type());
}

Var to_reals(const OpArguments& op) {
  const Var x = op.inputs[0];
  return emit(std::make_unique<ToRealsOp>(), {x}, rows_like(x, x.width()));
}

Var to_ids(const OpArguments& op) {
  const Var x = op.inputs[0];
  if (!x.has_rows()) op.graph.refuse("it needs rows, but its input has the shape ", numpy_shape(x));
  return emit(std::make_unique<ToIdsOp>(), {x}, rows_like(x, x.width(), Kind::kIds));
}

Var drop_ids(const OpArguments& op) {
  const Var x = op.inputs[0];
  if (x.level() != 1) op.graph.refuse("it needs ", level_name(1), ", not ", level_name(x.level()));
  return emit(std::make_unique<DropIdsOp>(op.attrs.integers("ids"), op.attrs.flag("merge_repeats")),
              {x}, restructured(x, 1, 1, Kind::kIds));
}

Var look_up_rows(const OpArguments& op) {
  const Var table = op.inputs[1];
  if (table.has_rows() || table.dims().size() != 2) {
    op.graph.refuse("its table must be a matrix without rows, not ", numpy_shape(table));
  }
  return lookup(op.inputs[0], as_matrix(table, table.dims()[1]));
}

}  // namespace

OpDefinitions id_ops() {
  using enum AttributeSpec::Type;
  return {
      {"replace_id", {1, {{"id", kInteger}, {"by", kInteger}}, replace_id, input_bit(0)}},
      {"to_reals", {1, {}, to_reals, input_bit(0)}},
      {"to_ids", {1, {}, to_ids}},
      {"drop_ids", {1, {{"ids", kIntegers}, {"merge_repeats", kFlag}}, drop_ids, input_bit(0)}},
      {"lookup", {2, {}, look_up_rows, input_bit(0)}},
  };
}

}  // namespace sampan::ops

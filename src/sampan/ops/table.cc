#include "sampan/ops/table.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

#include "sampan/backend/rows.h"
#include "sampan/base/thread_pool.h"
#include "sampan/graph/op.h"
#include "sampan/graph/table_rows.h"

namespace sampan::ops {
namespace {

// Touching a row of a large table waits for memory.
constexpr Index kRandomAccessEffort = 4;

// The places, among `entries`, of the ids that are not -1: by rising id, and else in order.
Array<Index> sort_by_id(const Array<Index>& ids, Range entries, Index id_count) {
  constexpr int kMostDigitBits = 13;
  Array<Index> order(entries.size());
  Index count = 0;
  for (Index e = entries.begin; e < entries.end; ++e) {
    if (ids[e] >= 0) order[count++] = e;
  }
  order = order.slice({0, count});
  Array<Index> sorted(count);
  const Index bits = std::bit_width(static_cast<std::uint64_t>(id_count));
  // A pass also costs a sweep over the digits, so there are no more of those than of entries.
  const Index most_bits =
      std::clamp<Index>(std::bit_width(static_cast<std::uint64_t>(count)) - 1, 4, kMostDigitBits);
  const Index digit_bits = divide_up(bits, divide_up(bits, most_bits));
  const Index digits = Index{1} << digit_bits;
  const Array<Index> starts(digits + 1);
  for (Index shift = 0; shift < bits; shift += digit_bits) {
    const auto digit = [&](Index e) { return (ids[e] >> shift) & (digits - 1); };
    std::fill_n(starts.begin(), digits + 1, 0);
    for (const Index e : order) ++starts[digit(e) + 1];
    std::partial_sum(starts.begin(), starts.begin() + digits, starts.begin());
    for (const Index e : order) sorted[starts[digit(e)]++] = e;
    std::swap(order, sorted);
  }
  return order;
}

// Inputs: the ids or sparse rows, the table, the gradient of the result.
class TableGradientOp final : public Op {
 public:
  TableGradientOp() : Op(kTableGradient, {.shape_only = input_bit(1)}) {}

  void compute(Call& call) const override {
    const Value& x = call.in(0);
    const Value& table = call.in(1);
    const bool sparse = x.kind == Kind::kSparse;
    const Range entries =
        sparse ? Range{x.entry_starts[0], x.entry_starts[x.rows]} : Range{0, x.size()};
    const Array<Index> order = sort_by_id(x.ids, entries, table.rows);

    const Array<Index> starts(order.size() + 1);
    const Array<Index> touched(order.size());
    Index count = 0;
    for (Index i = 0; i < order.size(); ++i) {
      const Index id = x.ids[order[i]];
      if (count > 0 && touched[count - 1] == id) continue;
      touched[count] = id;
      starts[count++] = i;
    }
    starts[count] = order.size();
    const Array<Real> weights = sparse ? entries_to_rows(x, entries, order) : Array<Real>();

    Value& result = call.out();
    result = Value::matrix(table.rows, table.width);
    result.kind = Kind::kRowSet;
    result.ids = touched.slice({0, count});
    result.reals = Array<Real>(checked_product(count, table.width));
    // Frequent ids are mostly low ones, so threads get equal numbers of entries and not of ids.
    parallel_ranges(order.size(), 2 * table.width, [&](Range part) {
      const Index* first = std::lower_bound(starts.data(), starts.data() + count, part.begin);
      const Index* last = std::lower_bound(starts.data(), starts.data() + count, part.end);
      call.backend().rows->sum_runs({last - first, first}, order.data(), weights.data(),
                                    call.in(2).row(0), table.width, false,
                                    result.row(first - starts.data()));
    });
  }

 private:
  // Replaces each entry in `order` by its row, and returns the entries' numbers in that order.
  static Array<Real> entries_to_rows(const Value& x, Range entries, const Array<Index>& order) {
    const Array<Index> rows(entries.size());
    for (Index r = 0; r < x.rows; ++r) {
      std::fill_n(rows.data() + (x.entry_starts[r] - entries.begin), x.entries_of(r).size(), r);
    }
    Array<Real> weights(order.size());
    for (Index i = 0; i < order.size(); ++i) {
      weights[i] = x.reals[order[i]];
      order[i] = rows[order[i] - entries.begin];
    }
    return weights;
  }
};

// Inputs: what names the rows, the table.
class TableOp : public RangeOp {
 public:
  explicit TableOp(std::string_view name) : RangeOp(name, Split::kRows, {.row_wise = true}) {}

  void gradient(Backward& backward) const final {
    backward.add(1, table_gradient(backward.in(0), backward.in(1), backward.d(0)));
  }

  void run_parallel(const Call& call, Range rows) const final {
    is_remote(call.in(1)) ? run(call, rows) : RangeOp::run_parallel(call, rows);
  }

 private:
  Index effort() const final { return kRandomAccessEffort; }
};

class LookupOp final : public TableOp {
 public:
  LookupOp() : TableOp(kLookup) {}

  void shape(Call& call) const override {
    const Value& ids = call.in(0);
    call.out() = Value::dense(ids.structure, checked_product(ids.width, call.in(1).width));
  }

  void run(const Call& call, Range rows) const override {
    const Value& ids = call.in(0);
    const Value& table = call.in(1);
    const Index* index = ids.ids.data() + (rows.begin * ids.width);
    const Index count = rows.size() * ids.width;
    for (Index i = 0; i < count; ++i) {
      if (index[i] < -1 || index[i] >= table.rows) {
        call.check_id(0, rows.begin + (i / ids.width), index[i], table.rows);
      }
    }
    Real* out = call.out().row(rows.begin);
    if (table.provider) {
      table.provider->read(index, count, out);
    } else {
      call.backend().rows->gather(table.row(0), index, count, table.width, out);
    }
  }
};

class SparseProductOp final : public TableOp {
 public:
  SparseProductOp() : TableOp("sparse_product") {}

  void shape(Call& call) const override {
    call.check_width(0, call.in(1).rows);
    call.out() = Value::dense(call.in(0).structure, call.in(1).width);
  }

  void run(const Call& call, Range rows) const override {
    const Value& x = call.in(0);
    const Value& table = call.in(1);
    for (Index r = rows.begin; r < rows.end; ++r) {
      const Range entries = x.entries_of(r);
      for (Index e = entries.begin; e < entries.end; ++e) {
        call.check_id(0, r, x.ids[e], table.rows, -1);
      }
    }
    const TableRows used(table, x.ids, {x.entry_starts[rows.begin], x.entry_starts[rows.end]});
    call.backend().rows->sum_runs({rows.size(), x.entry_starts.data() + rows.begin}, used.places(),
                                  x.reals.data(), used.data(), table.width, false,
                                  call.out().row(rows.begin));
  }
};

class BagOp final : public Op {
 public:
  BagOp() : Op("bag", {.differentiable = false, .shape_only = input_bit(1)}) {}

  void compute(Call& call) const override {
    const Value& ids = call.in(0);
    const Index count = call.in(1).rows;
    for (Index r = 0; r < ids.rows; ++r) call.check_id(0, r, ids.ids[r], count, -1);
    Value& result = call.out();
    result = Value::dense(ids.structure->collapsed(), count);
    result.kind = Kind::kSparse;
    result.entry_starts = Array<Index>::copy_of(ids.structure->starts());
    result.ids = ids.ids;
    result.reals = Array<Real>::filled(ids.rows, 1);
  }
};

}  // namespace

bool reads_by_row(std::string_view op) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {kLookup, kTableGradient, "sparse_product", "bag", "squared_table_product",
       "squared_table_gradient", "chosen_scores", "chosen_loss", "chosen_loss_slopes"});
  return std::find(kNames.begin(), kNames.end(), op) != kNames.end();
}

Var lookup(Var ids, Var table) {
  return emit(std::make_unique<LookupOp>(), {ids, table},
              rows_like(ids, ids.width() * table.width()));
}

Var sparse_product(Var x, Var table) {
  return emit(std::make_unique<SparseProductOp>(), {x, table}, rows_like(x, table.width()));
}

Var table_gradient(Var x, Var table, Var dy) {
  return emit(std::make_unique<TableGradientOp>(), {x, table, dy}, {Kind::kRowSet, table.width()});
}

Var bag(Var ids, Var table) {
  return emit(std::make_unique<BagOp>(), {ids, table}, per_sample(ids, kVaries, Kind::kSparse));
}

}  // namespace sampan::ops

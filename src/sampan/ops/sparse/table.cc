#include "sampan/ops/sparse/table.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "sampan/backend/rows.h"
#include "sampan/base/thread_pool.h"
#include "sampan/graph/op.h"
#include "sampan/graph/table_rows.h"
#include "sampan/ops/sparse/id_groups.h"

namespace sampan::ops {
namespace {

// Touching a row of a large table waits for memory.
constexpr Index kRandomAccessEffort = 4;

// Such rows need no weights, which a GPU would have to be sent in each pass.
bool is_binary(const Value& x) {
  const Index count = x.reals.size();
  return count == 0 || (x.reals[0] == 1 && std::memcmp(x.reals.data(), x.reals.data() + 1,
                                                       (count - 1) * sizeof(Real)) == 0);
}

// Whether all lie in [-1, count). It has no branches, so it is faster than a search for one
// outside.
bool are_rows(const Index* ids, Range entries, Index count) {
  std::uint64_t signs = 0;
  for (Index e = entries.begin; e < entries.end; ++e) {
    const auto shifted = static_cast<std::uint64_t>(ids[e]) + 1;
    signs |= shifted | (static_cast<std::uint64_t>(count) - shifted);
  }
  return static_cast<Index>(signs) >= 0;
}

// Inputs: the ids or sparse rows, the table, the gradient of the result.
class TableGradientOp final : public Op, public ReadsByRow, public TableGradient {
 public:
  TableGradientOp() : Op("table_gradient", {.shape_only = input_bit(1)}) {}

  void compute(Call& call) const override {
    const Value& x = call.in(0);
    const Value& table = call.in(1);
    const bool sparse = x.kind == Kind::kSparse;
    const Range entries =
        sparse ? Range{x.entry_starts[0], x.entry_starts[x.rows]} : Range{0, x.size()};
    const bool weighted = sparse && !is_binary(x);
    const IdGroups groups =
        sparse && !weighted
            ? group_entries(x.ids.data(), {x.rows, x.entry_starts.data()}, table.rows)
            : group_ids({x.ids.data() + entries.begin, x.ids.data() + entries.end}, table.rows);
    const Array<Real> weights =
        weighted ? entries_to_rows(x, entries, groups.places) : Array<Real>();

    Value& result = call.out();
    result = Value::matrix(table.rows, table.width);
    result.kind = Kind::kRowSet;
    result.ids = groups.ids;
    result.reals = Array<Real>(checked_product(groups.ids.size(), table.width));
    share_groups(groups, table.width, [&](Range part) {
      call.backend().rows->segment_sum({part.size(), groups.starts.data() + part.begin},
                                       groups.places.data(), weights.data(), call.in(2).row(0),
                                       table.width, false, result.row(part.begin));
    });
  }

 private:
  // Replaces each place among the entries by its row. Returns their numbers in that order.
  static Array<Real> entries_to_rows(const Value& x, Range entries, const Array<Index>& places) {
    const Array<Index> rows(entries.size());
    for (Index r = 0; r < x.rows; ++r) {
      std::fill_n(rows.data() + (x.entry_starts[r] - entries.begin), x.entries_of(r).size(), r);
    }
    const Array<Real> weights(places.size(), nullptr);
    for (Index i = 0; i < places.size(); ++i) weights[i] = x.reals[entries.begin + places[i]];
    for (Index& place : places) place = rows[place];
    return to_active_memory(weights);
  }
};

// Inputs: what names the rows, the table.
class TableOp : public RangeOp, public ReadsByRow {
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

class LookupOp final : public TableOp, public Lookup {
 public:
  LookupOp() : TableOp("lookup") {}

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
      read_rows(table, index, count, out);
    } else {
      call.backend().rows->gather(table.row(0), index, count, table.width, out);
    }
  }
};

class SparseMatmulOp final : public TableOp {
 public:
  SparseMatmulOp() : TableOp("sparse_matmul") {}

  void shape(Call& call) const override {
    call.check_width(0, call.in(1).rows);
    call.out() = Value::dense(call.in(0).structure, call.in(1).width);
    // Sparse rows lie on the host.
    call.prepared = {is_binary(call.in(0)) ? Array<Real>() : to_active_memory(call.in(0).reals)};
  }

  void run(const Call& call, Range rows) const override {
    const Value& x = call.in(0);
    const Value& table = call.in(1);
    const Range all{x.entry_starts[rows.begin], x.entry_starts[rows.end]};
    const bool valid = are_rows(x.ids.data(), all, table.rows);
    for (Index r = rows.begin; !valid && r < rows.end; ++r) {
      const Range entries = x.entries_of(r);
      for (Index e = entries.begin; e < entries.end; ++e) {
        call.check_id(0, r, x.ids[e], table.rows, -1);
      }
    }
    const TableRows used(table, x.ids, all);
    call.backend().rows->segment_sum({rows.size(), x.entry_starts.data() + rows.begin},
                                     used.places(), call.prepared[0].data(), used.data(),
                                     table.width, false, call.out().row(rows.begin));
  }
};

class BagOp final : public Op, public ReadsByRow {
 public:
  BagOp() : Op("bag", {.differentiable = false, .shape_only = input_bit(1)}) {}

  void compute(Call& call) const override {
    const Value& ids = call.in(0);
    const Index count = call.in(1).rows;
    Value& result = call.out();
    result = Value::dense(ids.structure->collapsed(), count);
    result.kind = Kind::kSparse;
    result.entry_starts = Array<Index>::copy_of(ids.structure->starts());
    result.ids = ids.ids;
    const HostScope host;  // as for all sparse rows
    result.reals = Array<Real>(ids.rows);
    parallel_ranges(ids.rows, kRandomAccessEffort, [&](Range part) {
      std::fill_n(result.reals.data() + part.begin, part.size(), 1);
      if (are_rows(ids.ids.data(), part, count)) return;
      for (Index r = part.begin; r < part.end; ++r) call.check_id(0, r, ids.ids[r], count, -1);
    });
  }
};

}  // namespace

Var lookup(Var ids, Var table) {
  return emit(std::make_unique<LookupOp>(), {ids, table},
              rows_like(ids, ids.width() * table.width()));
}

Var sparse_matmul(Var x, Var table) {
  return emit(std::make_unique<SparseMatmulOp>(), {x, table}, rows_like(x, table.width()));
}

Var table_gradient(Var x, Var table, Var dy) {
  return emit(std::make_unique<TableGradientOp>(), {x, table, dy}, {Kind::kRowSet, table.width()});
}

Var bag(Var ids, Var table) {
  return emit(std::make_unique<BagOp>(), {ids, table}, per_sample(ids, kVaries, Kind::kSparse));
}

}  // namespace sampan::ops

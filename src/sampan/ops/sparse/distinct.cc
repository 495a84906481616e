#include "sampan/ops/sparse/distinct.h"

#include <algorithm>

#include "sampan/backend/rows.h"
#include "sampan/graph/op.h"
#include "sampan/ops/sparse/id_groups.h"
#include "sampan/ops/sparse/table.h"

namespace sampan::ops {
namespace {

std::span<const Index> ids_of(const Value& value) {
  return {value.ids.data(), static_cast<std::size_t>(value.rows)};
}

class DistinctOp final : public Op, public ReadsByRow {
 public:
  DistinctOp() : Op("distinct_ids", {.differentiable = false, .shape_only = input_bit(1)}) {}

  void compute(Call& call) const override {
    const Value& given = call.in(0);
    const Index id_count = call.in(1).rows;
    for (Index r = 0; r < given.rows; ++r) call.check_id(0, r, given.ids[r], id_count, -1);
    const IdGroups groups = group_ids(ids_of(given), id_count);
    const Index count = groups.ids.size();
    const bool padded = groups.places.size() < given.rows;

    Value& ids = call.out(0) = Value::id_column(Structure::flat(count + (padded ? 1 : 0)));
    ids.ids = Array<Index>::filled(ids.rows, -1);
    std::copy(groups.ids.begin(), groups.ids.end(), ids.ids.begin());
    Value& places = call.out(1) = Value::id_column(given.structure);
    places.ids = Array<Index>::filled(given.rows, count);
    for (Index group = 0; group < count; ++group) {
      for (Index i = groups.starts[group]; i < groups.starts[group + 1]; ++i) {
        places.ids[groups.places[i]] = group;
      }
    }
  }
};

// Inputs: the places, the shape of the rows, the gradient of the repeated ones.
class RepeatRowsGradientOp final : public Op {
 public:
  explicit RepeatRowsGradientOp(bool boundary)
      : Op("repeat_rows_gradient", {.boundary = boundary, .shape_only = input_bit(1)}) {}

  void compute(Call& call) const override {
    const Value& result = call.out() = call.in(1).dense_like();
    call.allocate();
    const IdGroups groups = group_ids(ids_of(call.in(0)), result.rows);
    share_groups(groups, 2 * result.width, [&](Range part) {
      call.backend().rows->segment_sum({part.size(), groups.starts.data() + part.begin},
                                       groups.places.data(), nullptr, call.in(2).row(0),
                                       result.width, false, result.row(part.begin));
    });
  }
};

class RepeatRowsOp final : public Op {
 public:
  explicit RepeatRowsOp(bool boundary) : Op("repeat_rows", {.boundary = boundary}) {}

  void compute(Call& call) const override {
    call.out() = gather(call.in(1), call.in(0).ids.data(), call.in(0).structure);
  }

  void gradient(Backward& backward) const override {
    const Var rows = backward.in(1);
    backward.add(1, emit(std::make_unique<RepeatRowsGradientOp>(traits().boundary),
                         {backward.in(0), rows, backward.d(0)}, rows_like(rows, rows.width())));
  }
};

}  // namespace

Distinct distinct_ids(Var ids, Var table) {
  const std::vector<Var> results =
      ids.graph->add(std::make_unique<DistinctOp>(), {ids, table},
                     {restructured(ids, 0, 1, Kind::kIds), rows_like(ids, 1, Kind::kIds)});
  return {results[0], results[1]};
}

Var broadcast_rows(Var places, Var rows) {
  return emit(std::make_unique<RepeatRowsOp>(places.domain() != rows.domain()), {places, rows},
              rows_like(places, rows.width()));
}

}  // namespace sampan::ops

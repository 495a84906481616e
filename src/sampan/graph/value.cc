#include "sampan/graph/value.h"

#include <algorithm>
#include <array>

#include "sampan/backend/accelerator.h"
#include "sampan/backend/backend.h"
#include "sampan/backend/elementwise.h"
#include "sampan/backend/rows.h"
#include "sampan/base/error.h"
#include "sampan/base/thread_pool.h"

namespace sampan {
namespace {

Value without_rows(const Value& like, StructurePtr structure) {
  Value result = Value::dense(std::move(structure), like.width);
  result.kind = like.kind;
  result.dims = like.dims;
  return result;
}

// Gives `result` sparse rows; locate(r) is the value and the row that row r comes from.
void copy_sparse_rows(Value& result, FunctionRef<std::pair<const Value*, Index>(Index)> locate) {
  const auto entries = [&](Index r) {
    const auto [source, row] = locate(r);
    return row < 0 ? Range{} : source->entries_of(row);
  };
  result.entry_starts = Array<Index>(result.rows + 1);
  result.entry_starts[0] = 0;
  for (Index r = 0; r < result.rows; ++r) {
    result.entry_starts[r + 1] = result.entry_starts[r] + entries(r).size();
  }
  result.ids = Array<Index>(result.entry_starts[result.rows]);
  result.reals = Array<Real>(result.ids.size(), nullptr);
  for (Index r = 0; r < result.rows; ++r) {
    const Value& source = *locate(r).first;
    const Range from = entries(r);
    const Index to = result.entry_starts[r];
    std::copy_n(source.ids.data() + from.begin, from.size(), result.ids.data() + to);
    std::copy_n(source.reals.data() + from.begin, from.size(), result.reals.data() + to);
  }
}

Value sum_row_sets(const std::vector<Value>& terms) {
  std::vector<Index> rows;
  for (const Value& term : terms) rows.insert(rows.end(), term.ids.begin(), term.ids.end());
  std::sort(rows.begin(), rows.end());
  rows.erase(std::unique(rows.begin(), rows.end()), rows.end());

  Value result = terms.front();
  result.ids = Array<Index>::copy_of(rows);
  result.reals = Array<Real>::filled(result.ids.size() * result.width, 0);
  std::vector<Index> places;
  for (const Value& term : terms) {
    places.clear();
    for (const Index row : term.ids) {
      places.push_back(std::lower_bound(rows.begin(), rows.end(), row) - rows.begin());
    }
    active_backend().rows->scatter_add(term.reals.data(), places.data(), term.ids.size(),
                                       term.width, result.reals.data());
  }
  return result;
}

void add_dense(const Value& term, const Value& total) {
  static const ElementwiseProgram kAdd{2, {{Opcode::kAdd, 0, 1}}, {2}};
  parallel_ranges(total.size(), 3, [&](Range part) {
    Real* out = total.reals.data() + part.begin;
    const std::array<Operand, 2> inputs{{{out}, {term.reals.data() + part.begin}}};
    active_backend().elementwise->run(kAdd, inputs, {&out, 1}, 1, part.size());
  });
}

}  // namespace

Value Value::dense(StructurePtr structure, Index width) {
  Value result = matrix(structure->rows(), width);
  result.structure = std::move(structure);
  return result;
}

Value Value::id_column(StructurePtr structure, Index width) {
  Value result = dense(std::move(structure), width);
  result.kind = Kind::kIds;
  return result;
}

Value Value::matrix(Index rows, Index width) {
  Value result;
  result.rows = rows;
  result.width = width;
  return result;
}

Value Value::with_width(Index new_width) const {
  Value result = matrix(rows, new_width);
  result.structure = structure;
  return result;
}

Value Value::dense_like() const {
  Value result = with_width(width);
  result.dims = dims;
  return result;
}

void Value::allocate() {
  if (kind == Kind::kDense && !reals.allocated()) reals = Array<Real>(checked_product(rows, width));
  if (kind == Kind::kIds && !ids.allocated()) ids = Array<Index>(checked_product(rows, width));
}

void Value::drop_data() {
  reals = {};
  ids = {};
  entry_starts = {};
  packs = nullptr;
  provider = nullptr;
  compact = nullptr;
}

Value Value::slice(Range samples) const {
  const Range part = structure->rows_of(samples);
  const Range items{part.begin * width, part.end * width};
  Value result = without_rows(*this, structure->slice(samples));
  if (!reals.allocated() && !ids.allocated()) return result;
  if (kind == Kind::kDense) {
    result.reals = reals.slice(items);
  } else if (kind == Kind::kIds) {
    result.ids = ids.slice(items);
  } else {
    result.entry_starts = entry_starts.slice({part.begin, part.end + 1});
    result.ids = ids;
    result.reals = reals;
  }
  return result;
}

Value gather(const Value& source, const Index* index, StructurePtr structure) {
  Value result = without_rows(source, std::move(structure));
  result.allocate();
  if (source.kind == Kind::kDense) {
    parallel_ranges(result.rows, 2 * result.width, [&](Range part) {
      active_backend().rows->gather(source.reals.data(), index + part.begin, part.size(),
                                    source.width, result.row(part.begin));
    });
  } else if (source.kind == Kind::kIds) {
    for (Index r = 0; r < result.rows; ++r) {
      for (Index j = 0; j < result.width; ++j) {
        result.ids[(r * result.width) + j] =
            index[r] < 0 ? -1 : source.ids[(index[r] * result.width) + j];
      }
    }
  } else {
    copy_sparse_rows(result, [&](Index r) { return std::pair(&source, index[r]); });
  }
  return result;
}

Value join(const std::vector<Value>& pieces) {
  if (pieces.size() == 1) return pieces.front();
  std::vector<StructurePtr> structures;
  for (const Value& piece : pieces) {
    if (piece.width != pieces.front().width) {
      throw DataError(text("the steps of a group gave rows of ", pieces.front().width, " and of ",
                           piece.width, " numbers; every step must give the same width"));
    }
    structures.push_back(piece.structure);
  }
  Value result = without_rows(pieces.front(), Structure::join(structures));
  result.allocate();
  if (result.kind == Kind::kSparse) {
    std::vector<std::pair<const Value*, Index>> rows;
    for (const Value& piece : pieces) {
      for (Index r = 0; r < piece.rows; ++r) rows.emplace_back(&piece, r);
    }
    copy_sparse_rows(result, [&](Index r) { return rows[r]; });
    return result;
  }
  Index done = 0;
  for (const Value& piece : pieces) {
    if (result.kind == Kind::kDense) {
      copy_numbers(piece.reals.data(), piece.size(), result.reals.data() + done);
    } else {
      std::copy_n(piece.ids.data(), piece.size(), result.ids.data() + done);
    }
    done += piece.size();
  }
  return result;
}

Value to_dense(const Value& value) {
  if (value.kind == Kind::kDense) return value;
  const DeviceScope scope(gpu_of(value.reals));
  Value result = value.dense_like();
  result.reals = Array<Real>::filled(checked_product(value.rows, value.width), 0);
  if (value.kind == Kind::kRowSet) {
    active_backend().rows->scatter_add(value.reals.data(), value.ids.data(), value.ids.size(),
                                       value.width, result.reals.data());
    return result;
  }
  for (Index r = 0; r < value.rows; ++r) {
    const Range entries = value.entries_of(r);
    for (Index e = entries.begin; e < entries.end; ++e)
      result.row(r)[value.ids[e]] += value.reals[e];
  }
  return result;
}

Value sum(const std::vector<Value>& terms) {
  if (terms.size() == 1) return terms.front();
  const auto dense = std::find_if(terms.begin(), terms.end(),
                                  [](const Value& term) { return term.kind == Kind::kDense; });
  if (dense == terms.end()) return sum_row_sets(terms);

  Value total = dense->dense_like();
  total.allocate();
  copy_numbers(dense->reals.data(), total.size(), total.reals.data());
  for (const Value& term : terms) {
    expect(term.size() == total.size(), "gradients of one value have one size");
    if (&term == &*dense) continue;
    if (term.kind == Kind::kDense) {
      add_dense(term, total);
    } else {
      active_backend().rows->scatter_add(term.reals.data(), term.ids.data(), term.ids.size(),
                                         term.width, total.reals.data());
    }
  }
  return total;
}

Real largest_magnitude(const Value& value) {
  const DeviceScope scope(gpu_of(value.reals));
  return active_backend().elementwise->largest_magnitude(value.reals.data(), value.reals.size());
}

}  // namespace sampan

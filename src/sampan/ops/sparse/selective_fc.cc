#include "sampan/ops/sparse/selective_fc.h"

#include <algorithm>
#include <utility>

#include "sampan/base/error.h"
#include "sampan/base/thread_pool.h"
#include "sampan/graph/op.h"
#include "sampan/graph/table_rows.h"
#include "sampan/ops/core/dot.h"
#include "sampan/ops/sparse/table.h"

namespace sampan::ops {
namespace {

// The inputs of the ops that find scores. Pairs of an input and its weights come last.
constexpr int kChosen = 0, kBias = 1, kGradient = 2, kFirstPair = 3;

std::vector<Var> operands(const WideLayer& layer, Var chosen) {
  std::vector<Var> result{chosen, layer.bias, {}};
  for (std::size_t i = 0; i < layer.inputs.size(); ++i) {
    result.push_back(layer.inputs[i]);
    result.push_back(layer.weights[i]);
  }
  return result;
}

Range all_entries(const Value& sparse) {
  return {sparse.entry_starts[0], sparse.entry_starts[sparse.rows]};
}

void check_layer(const Call& call) {
  for (int i = kFirstPair; i < call.input_count(); i += 2) {
    call.check_width(i, call.in(i + 1).width);
    call.check_aligned(kFirstPair, i);
  }
  call.check_aligned(kFirstPair, kChosen);
}

// Calls each(row, entry, its score) on all threads; a row's entries come in order, on one of them.
void for_each_score(const Call& call, FunctionRef<void(Index, Index, Real)> each) {
  const Value& chosen = call.in(kChosen);
  const Index columns = call.in(kFirstPair + 1).rows;
  // A loss takes about as long as this many products.
  Index entry_cost = 64;
  std::vector<TableRows> weights;
  for (int i = kFirstPair; i < call.input_count(); i += 2) {
    entry_cost += 2 * call.in(i).width;
    weights.emplace_back(call.in(i + 1), chosen.ids, all_entries(chosen));
  }
  const Index row_entries = divide_up(all_entries(chosen).size(), std::max<Index>(chosen.rows, 1));
  parallel_ranges(chosen.rows, 1 + (row_entries * entry_cost), [&](Range rows) {
    for (Index r = rows.begin; r < rows.end; ++r) {
      const Range entries = chosen.entries_of(r);
      for (Index e = entries.begin; e < entries.end; ++e) {
        const Index column = chosen.ids[e];
        call.check_id(kChosen, r, column, columns);
        Real score = call.has(kBias) ? call.in(kBias).row(0)[column] : 0;
        for (int i = kFirstPair; i < call.input_count(); i += 2) {
          score +=
              dot(call.in(i).row(r), weights[(i - kFirstPair) / 2].row_of(e), call.in(i).width);
        }
        each(r, e, score);
      }
    }
  });
}

// The same columns, with entries counted from 0 and numbers that are still to be set.
Value same_columns(const Value& sparse) {
  const Range entries = all_entries(sparse);
  Value result = sparse;
  result.ids = sparse.ids.slice(entries);
  result.reals = Array<Real>(entries.size());
  result.entry_starts = Array<Index>(sparse.rows + 1);
  for (Index r = 0; r <= sparse.rows; ++r) {
    result.entry_starts[r] = sparse.entry_starts[r] - entries.begin;
  }
  return result;
}

// Inputs: sparse rows. The result is one row, like a parameter.
class SparseColumnSumsOp final : public Op {
 public:
  SparseColumnSumsOp() : Op("sparse_column_sums", {.host_memory = true}) {}

  void compute(Call& call) const override {
    const Value& x = call.in(0);
    Value& sums = call.out() = Value::matrix(1, x.width);
    sums.reals = Array<Real>::filled(x.width, 0);
    const Range entries = all_entries(x);
    for (Index e = entries.begin; e < entries.end; ++e) sums.reals[x.ids[e]] += x.reals[e];
  }
};

// `gradients` are the chosen columns, each with the gradient of its score.
void add_gradients(Backward& backward, Var gradients) {
  backward.add(kBias, emit(std::make_unique<SparseColumnSumsOp>(), {gradients},
                           {Kind::kDense, gradients.width()}));
  for (int i = kFirstPair; i < backward.input_count(); i += 2) {
    backward.add(i, sparse_matmul(gradients, backward.in(i + 1)));
    backward.add(i + 1, table_gradient(gradients, backward.in(i + 1), backward.in(i)));
  }
}

Type sparse_like(Var chosen) { return rows_like(chosen, chosen.width(), Kind::kSparse); }

// Inputs: the chosen columns, dense rows with a number for each.
class WithNumbersOp final : public Op {
 public:
  WithNumbersOp() : Op("with_numbers", {.host_memory = true}) {}

  void compute(Call& call) const override {
    const Value& result = call.out() = same_columns(call.in(0));
    std::copy_n(call.in(1).row(0), result.reals.size(), result.reals.data());
  }
};

class SelectedScoresOp final : public Op, public ReadsByRow {
 public:
  SelectedScoresOp() : Op("selected_scores", {.host_memory = true}) {}

  void compute(Call& call) const override {
    check_layer(call);
    const Value& chosen = call.in(kChosen);
    const Index count = chosen.rows == 0 ? chosen.width : chosen.entries_of(0).size();
    for (Index r = 1; r < chosen.rows; ++r) {
      if (chosen.entries_of(r).size() == count) continue;
      throw DataError(text(call.title(), " needs equally many columns in every row of ",
                           call.source(kChosen), ", but sample ", chosen.batch_sample(0),
                           " selects ", count, " and sample ", chosen.batch_sample(r), " selects ",
                           chosen.entries_of(r).size()));
    }
    const Value& y = call.out() = Value::dense(call.in(kFirstPair).structure, count);
    call.allocate();
    for_each_score(call, [&](Index row, Index entry, Real score) {
      y.row(row)[entry - chosen.entry_starts[row]] = score;
    });
  }

  void gradient(Backward& backward) const override {
    const Var chosen = backward.in(kChosen);
    add_gradients(backward, emit(std::make_unique<WithNumbersOp>(), {chosen, backward.d(0)},
                                 sparse_like(chosen)));
  }
};

class ScatterSelectedOp final : public Op {
 public:
  ScatterSelectedOp() : Op("scatter_selected", {.differentiable = false, .host_memory = true}) {}

  void compute(Call& call) const override {
    const Value& x = call.in(0);
    const Value& chosen = call.in(1);
    Value& y = call.out() = Value::dense(x.structure, chosen.width);
    y.reals = Array<Real>::filled(checked_product(y.rows, y.width), 0);
    for (Index r = 0; r < y.rows; ++r) {
      const Index* columns = chosen.ids.data() + chosen.entry_starts[r];
      for (Index k = 0; k < x.width; ++k) y.row(r)[columns[k]] = x.row(r)[k];
    }
  }
};

// It finds the scores again, so that nothing but sparse rows needs a number for each entry.
class LossGradientsOp final : public Op, public ReadsByRow {
 public:
  explicit LossGradientsOp(LossFunction loss)
      : Op("selected_loss_gradient", {.host_memory = true}), loss_(std::move(loss)) {}

  void compute(Call& call) const override {
    const Value& chosen = call.in(kChosen);
    const Value& gradients = call.out() = same_columns(chosen);
    for_each_score(call, [&](Index row, Index entry, Real score) {
      gradients.reals[entry - chosen.entry_starts[0]] =
          *call.in(kGradient).row(row) * loss_(score, chosen.reals[entry]).slope;
    });
  }

 private:
  LossFunction loss_;
};

class SelectedLossOp final : public Op, public ReadsByRow {
 public:
  explicit SelectedLossOp(LossFunction loss)
      : Op("selected_loss", {.host_memory = true}), loss_(std::move(loss)) {}

  void compute(Call& call) const override {
    check_layer(call);
    Value& y = call.out() = Value::dense(call.in(kFirstPair).structure, 1);
    y.reals = Array<Real>::filled(y.rows, 0);
    for_each_score(call, [&](Index row, Index entry, Real score) {
      *y.row(row) += loss_(score, call.in(kChosen).reals[entry]).value;
    });
  }

  void gradient(Backward& backward) const override {
    std::vector<Var> inputs(backward.input_count());
    for (int i = 0; i < backward.input_count(); ++i) inputs[i] = backward.in(i);
    inputs[kGradient] = backward.d(0);
    add_gradients(backward, emit(std::make_unique<LossGradientsOp>(loss_), inputs,
                                 sparse_like(inputs[kChosen])));
  }

 private:
  LossFunction loss_;
};

}  // namespace

Var selected_scores(const WideLayer& layer, Var chosen) {
  return emit(std::make_unique<SelectedScoresOp>(), operands(layer, chosen),
              rows_like(layer.inputs[0], kVaries));
}

Var scatter_selected(Var x, Var chosen) {
  return emit(std::make_unique<ScatterSelectedOp>(), {x, chosen}, rows_like(x, chosen.width()));
}

Var selected_loss(const WideLayer& layer, Var chosen, LossFunction loss) {
  return emit(std::make_unique<SelectedLossOp>(std::move(loss)), operands(layer, chosen),
              rows_like(layer.inputs[0], 1));
}

}  // namespace sampan::ops

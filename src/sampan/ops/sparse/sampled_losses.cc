#include "sampan/ops/sparse/sampled_losses.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "sampan/backend/scalar.h"
#include "sampan/base/thread_pool.h"
#include "sampan/graph/op.h"
#include "sampan/ops/core/random.h"

namespace sampan::ops {
namespace {

// Sparse rows like `model`, with room for count(row) entries in each.
Value sparse_rows(const Value& model, Index width, FunctionRef<Index(Index)> count) {
  Value result = Value::dense(model.structure, width);
  result.kind = Kind::kSparse;
  result.entry_starts = Array<Index>(model.rows + 1);
  result.entry_starts[0] = 0;
  for (Index r = 0; r < model.rows; ++r) {
    result.entry_starts[r + 1] = result.entry_starts[r] + count(r);
  }
  result.ids = Array<Index>(result.entry_starts[model.rows]);
  result.reals = Array<Real>(result.ids.size());
  return result;
}

Index bit_count(Index number) { return std::bit_width(static_cast<std::uint64_t>(number)); }

// Inputs: the labels, the shape of the layer's input. The result has the nodes on the way to each
// label, with the branch taken there.
class TreePathsOp final : public Op {
 public:
  explicit TreePathsOp(Index classes)
      : Op("tree_paths",
           {.differentiable = false, .shape_only = input_bit(1), .host_memory = true}),
        classes_(classes) {}

  void compute(Call& call) const override {
    call.check_aligned(1, 0);
    const Value& labels = call.in(0);
    const Value& paths = call.out(0) = sparse_rows(labels, classes_ - 1, [&](Index r) {
      call.check_id(0, r, labels.ids[r], classes_);
      return bit_count(labels.ids[r] + classes_) - 1;
    });
    for (Index r = 0; r < labels.rows; ++r) {
      const Range entries = paths.entries_of(r);
      Index code = labels.ids[r] + classes_;
      for (Index e = entries.begin; e < entries.end; ++e, code /= 2) {
        paths.ids[e] = (code / 2) - 1;
        paths.reals[e] = static_cast<Real>(code % 2);
      }
    }
  }

 private:
  Index classes_;
};

// ln(1 + exp(x))
Loss softplus_loss(Real x) {
  const Real small = std::exp(-std::abs(x));
  return {scalar::at_least(x, 0) + std::log1p(small), (x > 0 ? 1 : small) / (1 + small)};
}

Loss branch_loss(Real score, Real branch) {
  const Real sign = branch == 0 ? 1 : -1;
  const Loss loss = softplus_loss(sign * score);
  return {loss.value, sign * loss.slope};
}

// Inputs: the labels, the shape of the layer's input. The result lists each row's true classes and
// then its drawn ones. Each holds the number of times that the draws are expected to give it,
// which is negated for the drawn ones.
class CandidatesOp final : public Op {
 public:
  CandidatesOp(Noise noise, RandomKey layer)
      : Op("noise_candidates",
           {.differentiable = false, .shape_only = input_bit(1), .host_memory = true}),
        noise_(std::move(noise)),
        cumulative_(noise_.probabilities.size()),
        layer_(layer) {
    std::partial_sum(noise_.probabilities.begin(), noise_.probabilities.end(), cumulative_.begin());
  }

  void compute(Call& call) const override {
    call.check_aligned(1, 0);
    const Value& labels = call.in(0);
    // Refuses a number of draws that overflows.
    checked_product(labels.rows + 1, checked_product(noise_.draws, sizeof(Index)));
    const Value& result = call.out() = sparse_rows(labels, noise_.classes, [&](Index r) {
      Index count = noise_.draws;
      for_each_label(labels, r, [&](Index) { ++count; });
      return count;
    });
    constexpr Index kDrawCost = 32;
    parallel_ranges(labels.rows, kDrawCost * noise_.draws, [&](Range rows) {
      for (Index r = rows.begin; r < rows.end; ++r) fill_row(call, r, result);
    });
  }

 private:
  static void for_each_label(const Value& labels, Index row, FunctionRef<void(Index)> each) {
    if (labels.kind == Kind::kIds) {
      each(labels.ids[row]);
      return;
    }
    const Range entries = labels.entries_of(row);
    for (Index e = entries.begin; e < entries.end; ++e) {
      if (labels.reals[e] != 0) each(labels.ids[e]);
    }
  }

  void fill_row(const Call& call, Index row, const Value& result) const {
    const Structure& structure = *result.structure;
    Index entry = result.entry_starts[row];
    for_each_label(call.in(0), row, [&](Index label) {
      call.check_id(0, row, label, noise_.classes);
      result.ids[entry] = label;
      result.reals[entry++] = expected(label);
    });
    const RandomKey key = row_key(call, layer_, structure, structure.sample_of(row), row);
    for (Index k = 0; k < noise_.draws; ++k, ++entry) {
      result.ids[entry] = draw(key.uniform(k));
      result.reals[entry] = -expected(result.ids[entry]);
    }
  }

  Index draw(double uniform) const {
    if (cumulative_.empty()) {
      return static_cast<Index>(uniform * static_cast<double>(noise_.classes));
    }
    return std::upper_bound(cumulative_.begin(), cumulative_.end() - 1,
                            uniform * cumulative_.back()) -
           cumulative_.begin();
  }

  Real expected(Index label) const {
    const auto draws = static_cast<double>(noise_.draws);
    return static_cast<Real>(cumulative_.empty() ? draws / static_cast<double>(noise_.classes)
                                                 : draws * noise_.probabilities[label]);
  }

  Noise noise_;
  std::vector<double> cumulative_;
  RandomKey layer_;
};

// In logarithms throughout, since a sigmoid saturates.
Loss sigmoid_contrast_loss(Real score, Real signed_expected) {
  const Real sign = signed_expected < 0 ? -1 : 1;
  const Loss minus_log_odds = softplus_loss(-score);
  const Loss loss =
      softplus_loss(sign * (std::log(std::abs(signed_expected)) + minus_log_odds.value));
  return {loss.value, -sign * loss.slope * minus_log_odds.slope};
}

Loss contrast_loss(Activation activation, Real score, Real signed_expected) {
  if (activation == Activation::kClampedSigmoid)
    return sigmoid_contrast_loss(score, signed_expected);
  const Real odds = scalar::activate(activation, score);
  const Real slope =
      scalar::derivative(activation, derivative_needs_argument(activation) ? score : odds);
  const Real expected = std::abs(signed_expected);
  if (signed_expected < 0) return {std::log1p(odds / expected), slope / (odds + expected)};
  return {std::log1p(expected / odds), -(slope / odds) * (expected / (odds + expected))};
}

}  // namespace

Var hierarchical_sigmoid(const WideLayer& layer, Var labels, Index classes) {
  const Var paths = emit(std::make_unique<TreePathsOp>(classes), {labels, layer.inputs[0].layout()},
                         rows_like(labels, classes - 1, Kind::kSparse));
  return selected_loss(layer, paths, branch_loss);
}

Var noise_contrastive(const WideLayer& layer, Var labels, Noise noise, Activation activation,
                      std::string_view name) {
  const Type type = rows_like(labels, noise.classes, Kind::kSparse);
  const Var candidates =
      emit(std::make_unique<CandidatesOp>(std::move(noise), RandomKey().child(name)),
           {labels, layer.inputs[0].layout()}, type);
  return selected_loss(layer, candidates, [activation](Real score, Real signed_expected) {
    return contrast_loss(activation, score, signed_expected);
  });
}

}  // namespace sampan::ops

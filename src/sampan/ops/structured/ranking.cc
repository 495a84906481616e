#include "sampan/ops/structured/ranking.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "sampan/backend/scalar.h"
#include "sampan/base/error.h"
#include "sampan/base/thread_pool.h"
#include "sampan/graph/simple_host_op.h"
#include "sampan/ops/core/graph_io.h"
#include "sampan/ops/sequence/slices.h"

namespace sampan::ops {
namespace {

// Calls each(sample, its rows) on all threads, for the samples that have rows.
void for_each_list(const Value& x, FunctionRef<void(Index, Range)> each) {
  constexpr Index kRowCost = 256;
  const Structure& structure = *x.structure;
  const Index length = divide_up(x.rows + 1, structure.samples() + 1);
  parallel_ranges(structure.samples(), kRowCost * length, [&](Range samples) {
    for (Index sample = samples.begin; sample < samples.end; ++sample) {
      if (!structure.rows_of(sample).empty()) each(sample, structure.rows_of(sample));
    }
  });
}

// The rows by falling number, equal ones in their order.
std::vector<Index> ranking(const Value& x, Range rows) {
  std::vector<Index> order(rows.size());
  std::iota(order.begin(), order.end(), rows.begin);
  std::stable_sort(order.begin(), order.end(),
                   [&](Index a, Index b) { return scalar::beats(*x.row(a), *x.row(b)); });
  return order;
}

double gain(const Value& relevances, Index row) {
  return std::exp2(static_cast<double>(*relevances.row(row))) - 1;
}

double discount(Index rank) { return 1 / std::log(static_cast<double>(rank) + 2); }

// Inputs: the scores, the relevances.
class LambdaRankOp final : public SimpleHostOp {
 public:
  LambdaRankOp(Index top, Index most_trained)
      : SimpleHostOp("lambda_rank"), top_(top), most_trained_(most_trained) {}

  void compute(Call& call) const override {
    call.check_aligned();
    const Value& scores = call.in(0);
    const Value& relevances = call.in(1);
    call.out() = scores.dense_like();
    call.allocate();
    for_each_list(scores, [&](Index sample, Range rows) {
      const auto refuse = [&](const std::string& reason) {
        throw DataError(
            text(call.title(), ": sample ", scores.structure->origin(sample).sample, reason));
      };
      if (rows.size() < top_) {
        refuse(text(" lists ", rows.size(), " items, but NDCG_num asks for at least ", top_));
      }
      call.check_no_nan(0, rows);
      const double ideal = total_gain(relevances, ranking(relevances, rows));
      if (ideal == 0) {
        refuse(text(" has no relevant item in ", call.source(1),
                    ", so its NDCG is undefined; leave such lists out"));
      }
      const double ndcg = total_gain(relevances, ranking(scores, rows)) / ideal;
      std::fill_n(call.out().row(rows.begin), rows.size(), static_cast<Real>(ndcg));
    });
  }

  void backward(const GradientCall& call) const override {
    for_each_list(call.in(0), [&](Index /*sample*/, Range rows) {
      list_gradient(call.in(0), call.in(1), rows, *call.dy(), *call.dx(0));
    });
  }

 private:
  double total_gain(const Value& relevances, const std::vector<Index>& order) const {
    double sum = 0;
    for (Index i = 0; i < top_; ++i) sum += gain(relevances, order[i]) * discount(i);
    return sum;
  }

  void list_gradient(const Value& scores, const Value& relevances, Range rows, const Value& dy,
                     const Value& dx) const {
    const std::vector<Index> order = ranking(relevances, rows);
    const Index count = rows.size();
    const Index trained = most_trained_ < 0 ? count : std::min(count, most_trained_);
    std::vector<double> gains(count);
    std::vector<double> discounts(count);
    std::vector<double> sums(count);
    for (Index i = 0; i < count; ++i) gains[i] = gain(relevances, order[i]);
    for (Index i = 0; i < trained; ++i) discounts[i] = discount(i);
    // Pairs of equal relevance add nothing, so each item starts at the next lower one.
    Index lower = 0;
    for (Index i = 0; i < trained; ++i) {
      while (lower < count && (lower <= i || gains[lower] == gains[i])) ++lower;
      for (Index j = lower; j < count; ++j) {
        const double margin = static_cast<double>(*scores.row(order[i])) - *scores.row(order[j]);
        const double pull = std::abs((gains[i] - gains[j]) * (discounts[i] - discounts[j])) /
                            (1 + std::exp(margin));
        sums[i] -= pull;
        sums[j] += pull;
      }
    }
    const double ideal = total_gain(relevances, order);
    for (Index i = 0; i < count; ++i) {
      *dx.row(order[i]) = static_cast<Real>(*dy.row(order[i]) * sums[i] / ideal);
    }
  }

  Index top_;
  Index most_trained_;
};

// The inputs of each stage, in turn.
constexpr int kScores = 0, kSelected = 1, kGold = 2, kStageInputs = 3;

// The paths of one sample's search, as a tree.
class Paths {
 public:
  Paths(const Call& call, int inputs, Index sample) {
    nodes_.emplace_back();
    Range before{0, 1};
    for (int stage = 0; stage < inputs; stage += kStageInputs) {
      const bool survives = extend(call, stage, sample, before);
      before = {before.end, std::ssize(nodes_)};
      if (!survives) break;
    }
    first_leaf_ = before.begin;
    double largest = nodes_[gold_].score;
    for (Index i = first_leaf_; i < before.end; ++i) largest = std::max(largest, nodes_[i].score);
    double sum = 0;
    for (Index i = first_leaf_; i < before.end; ++i) sum += std::exp(nodes_[i].score - largest);
    log_sum_ = largest + std::log(sum);
  }

  double cost() const { return log_sum_ - nodes_[gold_].score; }

  void add_gradient(const GradientCall& call, double scale) const {
    for (Index leaf = first_leaf_; leaf < std::ssize(nodes_); ++leaf) {
      const double slope = std::exp(nodes_[leaf].score - log_sum_) - (leaf == gold_ ? 1 : 0);
      for (Index i = leaf; i != 0; i = nodes_[i].parent) {
        const Value* dx = call.dx(nodes_[i].input);
        if (dx != nullptr) *dx->row(nodes_[i].row) += static_cast<Real>(scale * slope);
      }
    }
  }

 private:
  struct PathLink {
    Index parent = 0;
    int input = 0;
    Index row = 0;
    double score = 0;  // of the path so far
  };

  // Adds a stage's candidates, and tells whether the gold one is among them.
  bool extend(const Call& call, int stage, Index sample, Range parents) {
    const Value& scores = call.in(stage + kScores);
    const Structure& structure = *scores.structure;
    const Range sequences = structure.inner_of({sample, sample + 1});
    if (sequences.size() != parents.size()) {
      throw DataError(text(call.title(), ": sample ", structure.origin(sample).sample, " has ",
                           sequences.size(), " sub-sequences in ", call.source(stage + kScores),
                           ", but needs one for each of the ", parents.size(),
                           " candidates of the stage before"));
    }
    const auto add = [&](Index parent, Index row) {
      nodes_.push_back({parent, stage + kScores, row, nodes_[parent].score + *scores.row(row)});
      return std::ssize(nodes_) - 1;
    };
    const auto row_of = [&](int input, Index row, Index column, Index sequence) {
      const Index first = structure.inner_starts()[sequence];
      const Index last = structure.inner_starts()[sequence + 1] - first - 1;
      return first + read_position(call, stage + input, row, column, 0, last, "position");
    };
    const Index gold_parent = gold_;
    const Index gold_row = row_of(kGold, sample, 0, sequences.begin + gold_ - parents.begin);
    const Value& selected = call.in(stage + kSelected);
    for (Index i = sequences.begin; i < sequences.end; ++i) {
      for (Index k = 0; k < selected.width; ++k) {
        if (selected.row(i)[k] == -1) continue;
        const Index node = add(parents.begin + i - sequences.begin, row_of(kSelected, i, k, i));
        if (gold_ == gold_parent && nodes_[node].row == gold_row) gold_ = node;
      }
    }
    if (gold_ != gold_parent) return true;
    gold_ = add(gold_parent, gold_row);
    return false;
  }

  std::vector<PathLink> nodes_;  // the empty path, then stage after stage
  Index gold_ = 0;
  Index first_leaf_ = 0;
  double log_sum_ = 0;
};

class BeamCrossEntropyOp final : public SimpleHostOp {
 public:
  // After the first stage, the selections have a sample for each sub-sequence.
  explicit BeamCrossEntropyOp(int inputs)
      : SimpleHostOp("beam_cross_entropy", /*per_step=*/inputs > kStageInputs), inputs_(inputs) {}

  void compute(Call& call) const override {
    for (int stage = 0; stage < inputs_; stage += kStageInputs) {
      call.check_width(stage + kScores, 1);
      call.check_same_samples(kScores, stage + kScores);
      check_row_per_sequence(call, stage + kSelected, stage + kScores);
      check_row_per_sample(call, stage + kGold, kScores);
    }
    Value& y = call.out() = Value::dense(call.in(kScores).structure->collapsed(), 1);
    y.reals = Array<Real>::filled(y.rows, 0);
    for_each_list(call.in(kScores), [&](Index sample, Range /*rows*/) {
      *y.row(sample) = static_cast<Real>(Paths(call, inputs_, sample).cost());
    });
  }

  void backward(const GradientCall& call) const override {
    for_each_list(call.in(kScores), [&](Index sample, Range /*rows*/) {
      Paths(call.call(), inputs_, sample).add_gradient(call, *call.dy()->row(sample));
    });
  }

 private:
  int inputs_;
};

}  // namespace

Var lambda_rank(Var scores, Var relevances, Index top, Index most_trained) {
  return emit(std::make_unique<LambdaRankOp>(top, most_trained),
              {scores, stop_gradient(relevances)}, rows_like(scores, 1));
}

Var beam_cross_entropy(const std::vector<SearchStage>& stages) {
  std::vector<Var> inputs;
  for (const SearchStage& stage : stages) {
    inputs.insert(inputs.end(), {stage.scores, stop_gradient(stage.selected), stage.gold});
  }
  return emit(std::make_unique<BeamCrossEntropyOp>(static_cast<int>(inputs.size())), inputs,
              per_sample(inputs[0], 1));
}

}  // namespace sampan::ops

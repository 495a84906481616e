#include <algorithm>
#include <cmath>
#include <span>
#include <tuple>

#include "sampan/train/evaluators/kinds.h"

namespace sampan::evaluators {
namespace {

struct Item {
  Index query;
  Index label;
  double score;
  double weight;
};

// The number and weight of the items added so far below each rank (a Fenwick tree).
class RankTotals {
 public:
  explicit RankTotals(std::size_t ranks) : nodes_(ranks + 1) {}

  void add(std::size_t rank, double weight) {
    for (std::size_t i = rank + 1; i < nodes_.size(); i += i & -i) {
      nodes_[i].count += 1;
      nodes_[i].weight += weight;
    }
  }

  // The total weight of the pairs that a new item makes with those of lower rank.
  double pairs_below(std::size_t rank, double weight) const {
    double total = 0;
    for (std::size_t i = rank; i > 0; i -= i & -i) {
      total += ((nodes_[i].count * weight) + nodes_[i].weight) / 2;
    }
    return total;
  }

 private:
  struct Node {
    double count = 0;
    double weight = 0;
  };
  std::vector<Node> nodes_;
};

struct PairTotals {
  double concordant = 0;
  double discordant = 0;
};

// The items are those of one query, by rising score.
void count_pairs(std::span<const Item> items, PairTotals& totals) {
  std::vector<Index> labels;
  for (const Item& item : items) labels.push_back(item.label);
  std::sort(labels.begin(), labels.end());
  labels.erase(std::unique(labels.begin(), labels.end()), labels.end());
  const auto rank = [&](const Item& item) -> std::size_t {
    return std::lower_bound(labels.begin(), labels.end(), item.label) - labels.begin();
  };
  const std::size_t top = labels.size() - 1;

  RankTotals rising(labels.size());
  RankTotals falling(labels.size());
  std::size_t added = 0;
  for (const Item& item : items) {
    for (; items[added].score < item.score; ++added) {
      rising.add(rank(items[added]), items[added].weight);
      falling.add(top - rank(items[added]), items[added].weight);
    }
    totals.concordant += rising.pairs_below(rank(item), item.weight);
    totals.discordant += falling.pairs_below(top - rank(item), item.weight);
  }
}

// Pairs span batches, so it keeps every row.
class Pnpair final : public Counting<Pnpair> {
 public:
  explicit Pnpair(const LayerSpec& spec) : Counting(spec) {}

  void count(const EvaluatorInputs& inputs) {
    const Value& input = inputs.scores("input");
    const std::vector<Index> labels = inputs.whole_numbers("label", input);
    const std::vector<Index> queries = inputs.whole_numbers("query_id", input);
    const std::vector<double> weights = inputs.weights(input);
    for (Index r = 0; r < input.rows; ++r) {
      const double score = input.row(r)[input.width - 1];
      items_.push_back({queries[r], labels[r], score, weights[r]});
    }
  }

  void absorb(const Pnpair& other) {
    items_.insert(items_.end(), other.items_.begin(), other.items_.end());
  }

  void keep(MetricSerializer& serializer) override {
    serializer.keep_list(items_, [&](Item& item) {
      serializer.keep(item.query, item.label, item.score, item.weight);
      serializer.require(!std::isnan(item.score));
    });
  }

  void report(Metrics& metrics) const override {
    std::vector<Item> items = items_;
    std::sort(items.begin(), items.end(), [](const Item& a, const Item& b) {
      return std::tie(a.query, a.score) < std::tie(b.query, b.score);
    });
    PairTotals totals;
    for (auto begin = items.begin(); begin != items.end();) {
      const auto end = std::find_if(begin, items.end(),
                                    [&](const Item& item) { return item.query != begin->query; });
      count_pairs({begin, end}, totals);
      begin = end;
    }
    metrics.emplace_back(spec_.name,
                         ratio(totals.concordant, totals.discordant, totals.concordant));
  }

 private:
  std::vector<Item> items_;
};

}  // namespace

std::unique_ptr<Evaluator> make_pnpair(const LayerSpec& spec) {
  return std::make_unique<Pnpair>(spec);
}

}  // namespace sampan::evaluators

#include <algorithm>
#include <cmath>
#include <limits>

#include "sampan/train/evaluators/kinds.h"

namespace sampan::evaluators {
namespace {

// The weights of the rows that have one score.
struct Bin {
  double score;
  double positive;
  double negative;
};

// Sorts the bins and joins equal ones. The first `sorted` are in order already.
void compact(std::vector<Bin>& bins, std::size_t sorted) {
  const auto by_score = [](const Bin& a, const Bin& b) { return a.score < b.score; };
  std::sort(bins.begin() + sorted, bins.end(), by_score);
  std::inplace_merge(bins.begin(), bins.begin() + sorted, bins.end(), by_score);
  std::size_t kept = 0;
  for (const Bin& bin : bins) {
    if (kept > 0 && bins[kept - 1].score == bin.score) {
      bins[kept - 1].positive += bin.positive;
      bins[kept - 1].negative += bin.negative;
    } else {
      bins[kept++] = bin;
    }
  }
  bins.resize(kept);
}

// Equal scores are joined whenever their number has doubled, so a batch costs little more than its
// rows.
class Auc final : public Counting<Auc> {
 public:
  explicit Auc(const LayerSpec& spec) : Counting(spec) {}

  void count(const EvaluatorInputs& inputs) {
    const Value& input = inputs.scores("input");
    const std::vector<Index> labels = inputs.whole_numbers("label", input);
    const std::vector<double> weights = inputs.weights(input);
    std::vector<Bin> bins;
    bins.reserve(labels.size());
    for (Index r = 0; r < input.rows; ++r) {
      const Real score = input.row(r)[input.width - 1];
      bins.push_back(labels[r] == 0 ? Bin{score, 0, weights[r]} : Bin{score, weights[r], 0});
    }
    append(bins);
  }

  void absorb(const Auc& other) { append(other.bins_); }

  void keep(MetricSerializer& serializer) override {
    serializer.keep_list(bins_, [&](Bin& bin) {
      serializer.keep(bin.score, bin.positive, bin.negative);
      serializer.require(!std::isnan(bin.score));
    });
    serializer.keep(sorted_);
    serializer.require(sorted_ <= bins_.size());
    // Sampan 0.1 kept each score times this scale, and not the scale.
    double scale = serializer.ended() ? (1 << 24) - 1 : 1;
    if (!serializer.ended()) serializer.keep(scale);
    serializer.require(scale >= 1 && std::isfinite(scale));
    for (Bin& bin : bins_) bin.score /= scale;
  }

  void report(Metrics& metrics) const override {
    std::vector<Bin> bins = bins_;
    compact(bins, sorted_);
    double area = 0;
    double positive = 0;
    double negative = 0;
    for (const Bin& bin : bins) {
      area += bin.positive * (negative + (bin.negative / 2));
      positive += bin.positive;
      negative += bin.negative;
    }
    metrics.emplace_back(
        spec_.name, ratio(area, positive * negative, std::numeric_limits<double>::quiet_NaN()));
  }

 private:
  void append(const std::vector<Bin>& bins) {
    if (bins_.size() > 2 * sorted_) {
      compact(bins_, sorted_);
      sorted_ = bins_.size();
    }
    bins_.insert(bins_.end(), bins.begin(), bins.end());
  }

  std::vector<Bin> bins_;
  std::size_t sorted_ = 0;
};

}  // namespace

std::unique_ptr<Evaluator> make_auc(const LayerSpec& spec) { return std::make_unique<Auc>(spec); }

}  // namespace sampan::evaluators

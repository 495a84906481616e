#include <algorithm>

#include "sampan/train/evaluators/kinds.h"

namespace sampan::evaluators {
namespace {

constexpr float kLastBin = (1 << 24) - 1;

struct Bin {
  Index number;
  double positive;
  double negative;
};

// Sorts the bins and joins equal ones. The first `sorted` are in order already.
void compact(std::vector<Bin>& bins, std::size_t sorted) {
  const auto by_number = [](const Bin& a, const Bin& b) { return a.number < b.number; };
  std::sort(bins.begin() + sorted, bins.end(), by_number);
  std::inplace_merge(bins.begin(), bins.begin() + sorted, bins.end(), by_number);
  std::size_t kept = 0;
  for (const Bin& bin : bins) {
    if (kept > 0 && bins[kept - 1].number == bin.number) {
      bins[kept - 1].positive += bin.positive;
      bins[kept - 1].negative += bin.negative;
    } else {
      bins[kept++] = bin;
    }
  }
  bins.resize(kept);
}

// Holds only the bins in use, so that a batch costs no more than its rows.
class Auc final : public Counting<Auc> {
 public:
  explicit Auc(const LayerSpec& spec) : Counting(spec) {}

  void count(const EvaluatorInputs& inputs) {
    const Value& input = inputs.dense("input");
    const std::vector<Index> labels = inputs.whole_numbers("label", input);
    const std::vector<double> weights = inputs.weights(input);
    std::vector<Bin> bins;
    bins.reserve(labels.size());
    for (Index r = 0; r < input.rows; ++r) {
      const Real score = input.row(r)[input.width - 1];
      if (!(score >= 0 && score <= 1)) {
        inputs.refuse_row("input", input, r, score,
                          "from 0 to 1 in its last column, as after a softmax or a sigmoid");
      }
      const auto number = static_cast<Index>(static_cast<float>(score) * kLastBin);
      bins.push_back(labels[r] == 0 ? Bin{number, 0, weights[r]} : Bin{number, weights[r], 0});
    }
    append(bins);
  }

  void absorb(const Auc& other) { append(other.bins_); }

  void keep(Ledger& ledger) override {
    ledger.keep_list(bins_, [&](Bin& bin) { ledger.keep(bin.number, bin.positive, bin.negative); });
    ledger.keep(sorted_);
    ledger.require(sorted_ <= bins_.size());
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
    metrics.emplace_back(spec_.name, ratio(area, positive * negative));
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

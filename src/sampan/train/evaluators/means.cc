#include <numeric>

#include "sampan/train/evaluators/kinds.h"

// The evaluators that are a weighted mean of one number from each row.

namespace sampan::evaluators {
namespace {

class Mean final : public Counting<Mean> {
 public:
  using Reader = const Value& (EvaluatorInputs::*)(std::string_view) const;
  using Measure = double (*)(const Value&, Index row);

  Mean(const LayerSpec& spec, Reader read, Measure measure)
      : Counting(spec), read_(read), measure_(measure) {}

  void count(const EvaluatorInputs& inputs) {
    const Value& input = (inputs.*read_)("input");
    const std::vector<double> weights = inputs.weights(input);
    for (Index r = 0; r < input.rows; ++r) {
      total_ += weights[r] * measure_(input, r);
      weight_ += weights[r];
    }
  }

  void absorb(const Mean& other) {
    total_ += other.total_;
    weight_ += other.weight_;
  }

  void keep(MetricSerializer& serializer) override { serializer.keep(total_, weight_); }

  void report(Metrics& metrics) const override {
    metrics.emplace_back(spec_.name, ratio(total_, weight_));
  }

 private:
  Reader read_;
  Measure measure_;
  double total_ = 0;
  double weight_ = 0;
};

double last_column(const Value& value, Index row) { return value.row(row)[value.width - 1]; }

double row_total(const Value& value, Index row) {
  if (value.kind == Kind::kIds) return static_cast<double>(value.ids[row]);
  if (value.kind == Kind::kDense) return std::accumulate(value.row(row), value.row(row + 1), 0.0);
  const Range entries = value.entries_of(row);
  return std::accumulate(value.reals.data() + entries.begin, value.reals.data() + entries.end, 0.0);
}

}  // namespace

// The network has already turned the input into each row's error, which is NaN for such a score.
std::unique_ptr<Evaluator> make_classification_error(const LayerSpec& spec) {
  return std::make_unique<Mean>(spec, &EvaluatorInputs::scores, last_column);
}

std::unique_ptr<Evaluator> make_sum(const LayerSpec& spec) {
  return std::make_unique<Mean>(spec, &EvaluatorInputs::any, row_total);
}

std::unique_ptr<Evaluator> make_column_sum(const LayerSpec& spec) {
  return std::make_unique<Mean>(spec, &EvaluatorInputs::dense, last_column);
}

}  // namespace sampan::evaluators

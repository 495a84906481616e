#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "sampan/train/evaluator.h"

namespace sampan {

// The cost and the evaluators' counts of a batch, or of many.
class MetricAccumulator {
 public:
  explicit MetricAccumulator(std::shared_ptr<const Network> network);
  MetricAccumulator(MetricAccumulator&&) = default;
  MetricAccumulator(const MetricAccumulator&) = delete;

  // `cost` is the batch's total. Throws DataError if an evaluator refuses the batch.
  void add(double cost, Index samples, const Run& run, std::vector<std::string>& log);
  // Takes in an accumulator of the same network.
  void merge(const MetricAccumulator& other);

  // Evaluators are matched by type and name. One that was not saved keeps its counts. Restoring
  // throws FormatError.
  void save(std::map<std::string, Array<double>>& arrays);
  void restore(const std::map<std::string, Array<double>>& arrays);

  Index batches() const { return batches_; }
  Index samples() const { return samples_; }
  double cost_per_sample() const { return cost_ / static_cast<double>(samples_); }
  Metrics metrics() const;

 private:
  void each_part(FunctionRef<void(const std::string&, FunctionRef<void(MetricSerializer&)>)> visit);

  std::shared_ptr<const Network> network_;  // owns what the evaluators refer to
  std::vector<std::unique_ptr<Evaluator>> evaluators_;
  double cost_ = 0;
  Index samples_ = 0;
  Index batches_ = 0;
};

}  // namespace sampan

#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "sampan/runtime/network.h"

namespace sampan {

class MetricSerializer;

using Metrics = std::vector<std::pair<std::string, double>>;

// Counts pooled over batches; ratios are taken only in report().
class Evaluator {
 public:
  virtual ~Evaluator() = default;

  // Counts a batch. Throws DataError for a bad one. Printers append their lines to `log`.
  virtual void add(const std::vector<LayerResult>& inputs, std::vector<std::string>& log) = 0;
  // Takes in the counts of another evaluator of the same description. A batch is counted by a fresh
  // evaluator, and merged into that of the pass only when its step commits.
  virtual void merge(const Evaluator& other) = 0;
  virtual void report(Metrics& metrics) const = 0;
  // Passes all its counts through the serializer, so that a resumed pass reports what an unbroken
  // one would. Files hold them in this order for good. Printers have none.
  virtual void keep(MetricSerializer& /*serializer*/) {}
};

// Cheap, since it is called for every batch. `spec` must outlive the evaluator. Throws ModelError.
std::unique_ptr<Evaluator> make_evaluator(const LayerSpec& spec);

}  // namespace sampan

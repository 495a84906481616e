#include "sampan/train/metric_accumulator.h"

#include "sampan/base/error.h"
#include "sampan/train/metric_serializer.h"

namespace sampan {

MetricAccumulator::MetricAccumulator(std::shared_ptr<const Network> network)
    : network_(std::move(network)) {
  for (const LayerSpec& spec : network_->description().evaluators) {
    evaluators_.push_back(make_evaluator(spec));
  }
}

void MetricAccumulator::add(double cost, Index samples, const Run& run,
                            std::vector<std::string>& log) {
  for (std::size_t i = 0; i < evaluators_.size(); ++i) {
    evaluators_[i]->add(run.evaluator_inputs()[i], log);
  }
  cost_ += cost;
  samples_ += samples;
  ++batches_;
}

void MetricAccumulator::merge(const MetricAccumulator& other) {
  expect(network_ == other.network_, "merged accumulators are of one network");
  for (std::size_t i = 0; i < evaluators_.size(); ++i) evaluators_[i]->merge(*other.evaluators_[i]);
  cost_ += other.cost_;
  samples_ += other.samples_;
  batches_ += other.batches_;
}

void MetricAccumulator::each_part(
    FunctionRef<void(const std::string&, FunctionRef<void(MetricSerializer&)>)> visit) {
  visit("pass/totals", [&](MetricSerializer& serializer) {
    serializer.keep(cost_, samples_, batches_);
    serializer.require(batches_ >= 0 && samples_ >= 0);
  });
  std::map<std::string, int> namesakes;
  for (std::size_t i = 0; i < evaluators_.size(); ++i) {
    const LayerSpec& spec = network_->description().evaluators[i];
    const std::string name = text("pass/", spec.type, "/", spec.name);
    visit(text(name, "/", namesakes[name]++),
          [&](MetricSerializer& serializer) { evaluators_[i]->keep(serializer); });
  }
}

void MetricAccumulator::save(std::map<std::string, Array<double>>& arrays) {
  each_part([&](const std::string& name, FunctionRef<void(MetricSerializer&)> keep) {
    MetricSerializer serializer;
    keep(serializer);
    if (!serializer.written().empty()) arrays[name] = Array<double>::copy_of(serializer.written());
  });
}

void MetricAccumulator::restore(const std::map<std::string, Array<double>>& arrays) {
  each_part([&](const std::string& name, FunctionRef<void(MetricSerializer&)> keep) {
    const auto found = arrays.find(name);
    if (found == arrays.end()) return;
    MetricSerializer serializer({found->second.begin(), found->second.end()});
    keep(serializer);
  });
}

Metrics MetricAccumulator::metrics() const {
  Metrics metrics;
  for (const auto& evaluator : evaluators_) evaluator->report(metrics);
  return metrics;
}

}  // namespace sampan

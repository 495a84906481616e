#include "sampan/train/tally.h"

#include "sampan/base/error.h"

namespace sampan {

Tally::Tally(std::shared_ptr<const Network> network) : network_(std::move(network)) {
  for (const LayerSpec& spec : network_->description().evaluators) {
    evaluators_.push_back(make_evaluator(spec));
  }
}

void Tally::add(double cost, Index samples, const Run& run, std::vector<std::string>& log) {
  for (std::size_t i = 0; i < evaluators_.size(); ++i) {
    evaluators_[i]->add(run.evaluator_inputs()[i], log);
  }
  cost_ += cost;
  samples_ += samples;
}

void Tally::merge(const Tally& other) {
  expect(network_ == other.network_, "merged tallies are of one network");
  for (std::size_t i = 0; i < evaluators_.size(); ++i) evaluators_[i]->merge(*other.evaluators_[i]);
  cost_ += other.cost_;
  samples_ += other.samples_;
}

Metrics Tally::metrics() const {
  Metrics metrics;
  for (const auto& evaluator : evaluators_) evaluator->report(metrics);
  return metrics;
}

}  // namespace sampan

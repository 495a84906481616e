#include "sampan/train/metric_accumulator.h"

#include "sampan/base/error.h"
#include "sampan/train/metric_serializer.h"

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
  ++batches_;
}

void Tally::merge(const Tally& other) {
  expect(network_ == other.network_, "merged tallies are of one network");
  for (std::size_t i = 0; i < evaluators_.size(); ++i) evaluators_[i]->merge(*other.evaluators_[i]);
  cost_ += other.cost_;
  samples_ += other.samples_;
  batches_ += other.batches_;
}

void Tally::each_part(FunctionRef<void(const std::string&, FunctionRef<void(Ledger&)>)> visit) {
  visit("pass/totals", [&](Ledger& ledger) {
    ledger.keep(cost_, samples_, batches_);
    ledger.require(batches_ >= 0 && samples_ >= 0);
  });
  std::map<std::string, int> namesakes;
  for (std::size_t i = 0; i < evaluators_.size(); ++i) {
    const LayerSpec& spec = network_->description().evaluators[i];
    const std::string name = text("pass/", spec.type, "/", spec.name);
    visit(text(name, "/", namesakes[name]++),
          [&](Ledger& ledger) { evaluators_[i]->keep(ledger); });
  }
}

void Tally::save(std::map<std::string, Array<double>>& arrays) {
  each_part([&](const std::string& name, FunctionRef<void(Ledger&)> keep) {
    Ledger ledger;
    keep(ledger);
    if (!ledger.written().empty()) arrays[name] = Array<double>::copy_of(ledger.written());
  });
}

void Tally::restore(const std::map<std::string, Array<double>>& arrays) {
  each_part([&](const std::string& name, FunctionRef<void(Ledger&)> keep) {
    const auto found = arrays.find(name);
    if (found == arrays.end()) return;
    Ledger ledger({found->second.begin(), found->second.end()});
    keep(ledger);
  });
}

Metrics Tally::metrics() const {
  Metrics metrics;
  for (const auto& evaluator : evaluators_) evaluator->report(metrics);
  return metrics;
}

}  // namespace sampan

#pragma once

#include "sampan/train/evaluator.h"
#include "sampan/train/evaluators/inputs.h"
#include "sampan/train/metric_serializer.h"

// A new evaluator is a class, a factory here, and a line of the table in train/evaluator.cc.

namespace sampan::evaluators {

// The base of an evaluator that logs nothing. It defines `count(const EvaluatorInputs&)`,
// `absorb(const Derived&)`, `keep` and `report`.
template <class Derived>
class Counting : public Evaluator {
 public:
  void add(const std::vector<LayerResult>& inputs, std::vector<std::string>& /*log*/) final {
    static_cast<Derived&>(*this).count(EvaluatorInputs(spec_, inputs));
  }

  void merge(const Evaluator& other) final {
    static_cast<Derived&>(*this).absorb(dynamic_cast<const Derived&>(other));
  }

 private:
  friend Derived;
  explicit Counting(const LayerSpec& spec) : spec_(spec) {}

  // The key of one of several figures.
  std::string key(const char* figure) const { return spec_.name + "." + figure; }

  const LayerSpec& spec_;
};

std::unique_ptr<Evaluator> make_classification_error(const LayerSpec& spec);
std::unique_ptr<Evaluator> make_sum(const LayerSpec& spec);
std::unique_ptr<Evaluator> make_column_sum(const LayerSpec& spec);
std::unique_ptr<Evaluator> make_auc(const LayerSpec& spec);
std::unique_ptr<Evaluator> make_pnpair(const LayerSpec& spec);
std::unique_ptr<Evaluator> make_precision_recall(const LayerSpec& spec);
std::unique_ptr<Evaluator> make_chunk(const LayerSpec& spec);
std::unique_ptr<Evaluator> make_ctc_error(const LayerSpec& spec);
std::unique_ptr<Evaluator> make_detection_map(const LayerSpec& spec);
std::unique_ptr<Evaluator> make_value_printer(const LayerSpec& spec);
std::unique_ptr<Evaluator> make_maxid_printer(const LayerSpec& spec);
std::unique_ptr<Evaluator> make_maxframe_printer(const LayerSpec& spec);
std::unique_ptr<Evaluator> make_classification_error_printer(const LayerSpec& spec);
std::unique_ptr<Evaluator> make_seqtext_printer(const LayerSpec& spec);

}  // namespace sampan::evaluators

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "sampan/base/error.h"
#include "sampan/ops/core/print.h"
#include "sampan/train/evaluators/kinds.h"

// The evaluators that only log.

namespace sampan::evaluators {
namespace {

using Log = std::vector<std::string>;

class Printer final : public Evaluator {
 public:
  // Gives the text for the one input of `part`.
  using Print = std::string (*)(const LayerSpec& part, const EvaluatorInputs& inputs);

  Printer(const LayerSpec& spec, Print print, bool reports_zero = false)
      : spec_(spec), print_(print), reports_zero_(reports_zero) {}

  void add(const std::vector<LayerResult>& inputs, Log& log) override {
    const EvaluatorInputs all(spec_, inputs);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      // A gradient is absent in a test, and for a layer that no cost depends on.
      if (spec_.roles[i] != "input" || (!inputs[i].value && !inputs[i].ids)) continue;
      LayerSpec part = spec_;
      part.inputs = {spec_.inputs[i]};
      part.roles = {"input"};
      const std::vector<LayerResult> one{inputs[i]};
      const std::string lines = print_(part, EvaluatorInputs(part, one));
      if (lines.empty() && spec_.attrs.has("above")) continue;
      log.push_back(text(spec_.type, " '", spec_.name, "', layer '", spec_.inputs[i], "':", lines));
    }
  }

  void merge(const Evaluator& /*other*/) override {}

  void report(Metrics& metrics) const override {
    if (reports_zero_) metrics.emplace_back(spec_.name, 0);
  }

 private:
  const LayerSpec& spec_;
  Print print_;
  bool reports_zero_;
};

std::string print_values(const LayerSpec& /*part*/, const EvaluatorInputs& inputs) {
  const Value& value = inputs.any("input");
  const LayerResult& parts = inputs.result("input");
  std::string lines = ops::rows_text(value);
  if (parts.value && parts.ids && value.kind != Kind::kIds) lines += ops::rows_text(*parts.ids);
  return lines + ops::structure_text(value);
}

// Nothing, unless an element's magnitude is above the limit.
std::string print_excess(const LayerSpec& part, const EvaluatorInputs& inputs) {
  const Value& value = inputs.dense("input");
  const double limit = part.attrs.real("above", 0);
  double largest = 0;
  double sum = 0;
  for (Index i = 0; i < value.size(); ++i) {
    const double magnitude = std::abs(value.reals[i]);
    largest = std::max(largest, magnitude);
    sum += magnitude;
  }
  if (largest <= limit) return "";
  return text(" needs clipping to ", limit, ": max_error=", largest,
              " avg_abs_error=", sum / static_cast<double>(value.size()));
}

Index results_wanted(const LayerSpec& spec) {
  const Index wanted = spec.attrs.integer("num_results", 1);
  if (wanted >= 1) return wanted;
  throw ModelError(
      text(evaluator_title(spec), ": num_results is ", wanted, ", but must be 1 or more"));
}

// "position : value" of the largest items, best first. NaN comes last.
std::string best_of(const Real* items, Index count, Index wanted) {
  const auto rank = [&](Index i) {
    return std::pair(std::isnan(items[i]) ? std::numeric_limits<Real>::infinity() : -items[i], i);
  };
  std::vector<Index> order(count);
  std::iota(order.begin(), order.end(), 0);
  wanted = std::min(wanted, count);
  std::partial_sort(order.begin(), order.begin() + wanted, order.end(),
                    [&](Index a, Index b) { return rank(a) < rank(b); });
  std::string line;
  for (Index i = 0; i < wanted; ++i) {
    line += text(i == 0 ? "" : ", ", order[i], " : ", items[order[i]]);
  }
  return line;
}

std::string print_best_columns(const LayerSpec& part, const EvaluatorInputs& inputs) {
  const Value& value = inputs.dense("input");
  const Index wanted = results_wanted(part);
  std::string lines;
  for (Index r = 0; r < value.rows; ++r) {
    lines += text("\n", best_of(value.row(r), value.width, wanted));
  }
  return lines;
}

std::string print_best_frames(const LayerSpec& part, const EvaluatorInputs& inputs) {
  const Value& value = inputs.column("input");
  inputs.require_sequence("input", value);
  const Index wanted = results_wanted(part);
  std::string lines;
  for (Index sample = 0; sample < value.structure->samples(); ++sample) {
    const Range rows = value.structure->rows_of(sample);
    lines += text("\n", best_of(value.row(rows.begin), rows.size(), wanted),
                  rows.empty() ? "" : ", ", "of ", rows.size(), " frames");
  }
  return lines;
}

}  // namespace

std::unique_ptr<Evaluator> make_value_printer(const LayerSpec& spec) {
  return std::make_unique<Printer>(spec, spec.attrs.has("above") ? print_excess : print_values);
}

std::unique_ptr<Evaluator> make_maxid_printer(const LayerSpec& spec) {
  results_wanted(spec);
  return std::make_unique<Printer>(spec, print_best_columns);
}

std::unique_ptr<Evaluator> make_maxframe_printer(const LayerSpec& spec) {
  results_wanted(spec);
  return std::make_unique<Printer>(spec, print_best_frames);
}

// The network has already turned the input into each row's error.
std::unique_ptr<Evaluator> make_classification_error_printer(const LayerSpec& spec) {
  return std::make_unique<Printer>(spec, print_values, true);
}

}  // namespace sampan::evaluators

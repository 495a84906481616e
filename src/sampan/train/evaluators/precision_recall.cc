#include <algorithm>

#include "sampan/base/error.h"
#include "sampan/train/evaluators/kinds.h"

namespace sampan::evaluators {
namespace {

constexpr Real kThreshold = 0.5;

// Weighted counts of one class. The figures are scikit-learn's with zero_division=0.
struct Confusion {
  double hits = 0;
  double false_alarms = 0;
  double misses = 0;
  bool occurs = false;  // as a label or as a prediction, be it in a row of no weight

  double precision() const { return ratio(hits, hits + false_alarms); }
  double recall() const { return ratio(hits, hits + misses); }
  double f1() const { return f1_score(precision(), recall()); }

  void add(const Confusion& other) {
    hits += other.hits;
    false_alarms += other.false_alarms;
    misses += other.misses;
    occurs = occurs || other.occurs;
  }
};

class PrecisionRecall final : public Counting<PrecisionRecall> {
 public:
  explicit PrecisionRecall(const LayerSpec& spec)
      : Counting(spec), positive_(spec.attrs.integer("positive_label", kEveryClass)) {
    if (positive_ < kEveryClass) {
      throw ModelError(text(evaluator_title(spec), ": positive_label is ", positive_,
                            ", but must be a class, counted from 0"));
    }
  }

  void count(const EvaluatorInputs& inputs) {
    const Value& input = inputs.scores("input");
    is_multi_label_ = inputs.any("label").kind == Kind::kSparse;
    // One column of scores stands for two classes.
    const Index classes = is_multi_label_ ? input.width : std::max<Index>(input.width, 2);
    if (positive_ >= classes) {
      inputs.refuse("input", text("has ", classes, " classes"),
                    text("have the class ", positive_, " that is its positive_label"));
    }
    const Value& label = is_multi_label_ ? inputs.any("label") : inputs.ids("label");
    inputs.require_same_rows("label", label, input);
    if (!is_multi_label_) {
      inputs.require_ids_below("label", label, classes);
    } else if (label.width != input.width) {
      inputs.refuse("label", text("has ", label.width, " classes"),
                    text("have the ", input.width, " of its input"));
    }
    const std::vector<double> weights = inputs.weights(input);
    classes_.resize(std::max<std::size_t>(classes_.size(), classes));
    if (is_multi_label_) {
      count_each_column(input, label, weights);
    } else {
      count_best_class(input, label, weights);
    }
  }

  void absorb(const PrecisionRecall& other) {
    classes_.resize(std::max(classes_.size(), other.classes_.size()));
    for (std::size_t i = 0; i < other.classes_.size(); ++i) classes_[i].add(other.classes_[i]);
    is_multi_label_ = is_multi_label_ || other.is_multi_label_;
  }

  void keep(MetricSerializer& serializer) override {
    serializer.keep(is_multi_label_);
    serializer.keep_list(
        classes_, [&](Confusion& one) { serializer.keep(one.hits, one.false_alarms, one.misses); });
    serializer.require(classes_.empty() || positive_ < std::ssize(classes_));
    for (Confusion& one : classes_) {
      if (serializer.ended()) {
        one.occurs = one.hits != 0 || one.false_alarms != 0 || one.misses != 0;
      } else {
        serializer.keep(one.occurs);
      }
    }
  }

  void report(Metrics& metrics) const override {
    if (positive_ != kEveryClass) {
      const Confusion confusion = classes_.empty() ? Confusion() : classes_[positive_];
      report_main(confusion.precision(), confusion.recall(), confusion.f1(), metrics);
      return;
    }
    Confusion pooled;
    for (const Confusion& confusion : classes_) pooled.add(confusion);
    const double precision = mean_over_classes(&Confusion::precision);
    const double recall = mean_over_classes(&Confusion::recall);
    const double f1 = mean_over_classes(&Confusion::f1);
    report_main(precision, recall, f1, metrics);
    metrics.emplace_back(key("macro-average-precision"), precision);
    metrics.emplace_back(key("macro-average-recall"), recall);
    metrics.emplace_back(key("macro-average-F1-score"), f1);
    metrics.emplace_back(key("micro-average-precision"), pooled.precision());
    if (!is_multi_label_) return;
    metrics.emplace_back(key("micro-average-recall"), pooled.recall());
    metrics.emplace_back(key("micro-average-F1-score"), pooled.f1());
  }

 private:
  static constexpr Index kEveryClass = -1;

  double mean_over_classes(double (Confusion::*figure)() const) const {
    double sum = 0;
    double count = 0;
    for (const Confusion& confusion : classes_) {
      if (!confusion.occurs && !is_multi_label_) continue;
      sum += (confusion.*figure)();
      ++count;
    }
    return ratio(sum, count);
  }

  void report_main(double precision, double recall, double f1, Metrics& metrics) const {
    metrics.emplace_back(key("precision"), precision);
    metrics.emplace_back(key("recal"), recall);  // as classic programs spell it
    metrics.emplace_back(key("F1-score"), f1);
  }

  void count_best_class(const Value& input, const Value& label,
                        const std::vector<double>& weights) {
    for (Index r = 0; r < input.rows; ++r) {
      const Index best = input.width == 1
                             ? Index{*input.row(r) >= kThreshold}
                             : std::max_element(input.row(r), input.row(r + 1)) - input.row(r);
      classes_[best].occurs = classes_[label.ids[r]].occurs = true;
      if (best == label.ids[r]) {
        classes_[best].hits += weights[r];
      } else {
        classes_[best].false_alarms += weights[r];
        classes_[label.ids[r]].misses += weights[r];
      }
    }
  }

  void count_each_column(const Value& input, const Value& label,
                         const std::vector<double>& weights) {
    std::vector<Index> last_true_row(input.width, -1);
    for (Index r = 0; r < input.rows; ++r) {
      const Range entries = label.entries_of(r);
      for (Index e = entries.begin; e < entries.end; ++e) {
        if (label.reals[e] != 0) last_true_row[label.ids[e]] = r;
      }
      for (Index j = 0; j < input.width; ++j) {
        const bool is_true = last_true_row[j] == r;
        if (input.row(r)[j] >= kThreshold) {
          (is_true ? classes_[j].hits : classes_[j].false_alarms) += weights[r];
        } else if (is_true) {
          classes_[j].misses += weights[r];
        }
      }
    }
  }

  Index positive_;
  bool is_multi_label_ = false;
  std::vector<Confusion> classes_;
};

}  // namespace

std::unique_ptr<Evaluator> make_precision_recall(const LayerSpec& spec) {
  return std::make_unique<PrecisionRecall>(spec);
}

}  // namespace sampan::evaluators

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>

#include "sampan/base/error.h"
#include "sampan/ops/detection/box.h"
#include "sampan/train/evaluators/kinds.h"

namespace sampan::evaluators {
namespace {

struct Outcome {
  Real score = 0;
  bool right = false;
};

struct ClassCounts {
  Index true_boxes = 0;
  std::vector<Outcome> outcomes;
};

double average_precision(ClassCounts counts, bool integral) {
  constexpr Index kSteps = 10;
  std::stable_sort(counts.outcomes.begin(), counts.outcomes.end(),
                   [](const Outcome& a, const Outcome& b) { return a.score > b.score; });
  std::array<double, kSteps + 1> best{};  // precision, at a recall of at least i / kSteps
  double sum = 0;
  Index right = 0;
  Index seen = 0;
  for (const Outcome& outcome : counts.outcomes) {
    ++seen;
    if (!outcome.right) continue;
    const double precision = static_cast<double>(++right) / static_cast<double>(seen);
    sum += precision;
    for (Index i = 0; i <= right * kSteps / counts.true_boxes; ++i) {
      best[i] = std::max(best[i], precision);
    }
  }
  if (integral) return sum / static_cast<double>(counts.true_boxes);
  return std::accumulate(best.begin(), best.end(), 0.0) / (kSteps + 1);
}

const Value& rows_of_width(const EvaluatorInputs& inputs, std::string_view role, Index width) {
  const Value& value = inputs.dense(role);
  if (value.width != width) {
    inputs.refuse(role, text("gives rows of ", value.width), text("give rows of ", width));
  }
  for (Index i = 0; i < value.size(); ++i) {
    const Real number = value.row(0)[i];
    if (!std::isfinite(number)) inputs.refuse_row(role, value, i / width, number, "finite");
  }
  return value;
}

class DetectionMap final : public Counting<DetectionMap> {
 public:
  explicit DetectionMap(const LayerSpec& spec)
      : Counting(spec),
        threshold_(static_cast<Real>(spec.attrs.real("overlap_threshold", 0.5))),
        background_(static_cast<Real>(spec.attrs.integer("background_id", 0))),
        counts_difficult_(spec.attrs.flag("evaluate_difficult")) {
    const std::string type = spec.attrs.string("ap_type", "11point");
    integral_ = type == "Integral";
    if (!integral_ && type != "11point") {
      throw ModelError(text(evaluator_title(spec), ": ap_type is '", type,
                            "', but must be 11point or Integral"));
    }
  }

  void count(const EvaluatorInputs& inputs) {
    const Value& found = rows_of_width(inputs, "input", ops::kDetectionWidth);
    const Value& labels = rows_of_width(inputs, "label", ops::kLabelWidth);
    inputs.require_sequence("label", labels);
    for (Index r = 0; r < labels.rows; ++r) {
      if (counted(labels.row(r))) ++classes_[*labels.row(r)].true_boxes;
    }
    std::vector<Index> order(found.rows);
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [&](Index a, Index b) { return found.row(a)[2] > found.row(b)[2]; });
    std::vector<bool> claimed(labels.rows);
    const Index images = labels.structure->samples();
    for (const Index r : order) {
      const Real* detection = found.row(r);
      const double image = detection[0];
      if (image < 0 || image >= static_cast<double>(images) || image != std::floor(image)) {
        inputs.refuse_row("input", found, r, image, text("an image from 0 to ", images - 1));
      }
      const Index box = best_box(detection, labels);
      if (box >= 0 && !counted(labels.row(box))) continue;
      classes_[detection[1]].outcomes.push_back({detection[2], box >= 0 && !claimed[box]});
      if (box >= 0) claimed[box] = true;
    }
  }

  void absorb(const DetectionMap& other) {
    for (const auto& [label, theirs] : other.classes_) {
      ClassCounts& ours = classes_[label];
      ours.true_boxes += theirs.true_boxes;
      ours.outcomes.insert(ours.outcomes.end(), theirs.outcomes.begin(), theirs.outcomes.end());
    }
  }

  void keep(MetricSerializer& serializer) override {
    std::vector<std::pair<Real, ClassCounts>> classes(classes_.begin(), classes_.end());
    serializer.keep_list(classes, [&](std::pair<Real, ClassCounts>& one) {
      auto& [label, counts] = one;
      serializer.keep(label, counts.true_boxes);
      Index right = 0;
      serializer.keep_list(counts.outcomes, [&](Outcome& outcome) {
        serializer.keep(outcome.score, outcome.right);
        serializer.require(std::isfinite(outcome.score));
        right += outcome.right ? 1 : 0;
      });
      serializer.require(std::isfinite(label) && right <= counts.true_boxes);
    });
    if (classes_.empty()) classes_.insert(classes.begin(), classes.end());
  }

  void report(Metrics& metrics) const override {
    double sum = 0;
    double count = 0;
    for (const auto& [label, counts] : classes_) {
      if (counts.true_boxes == 0 || label == background_) continue;
      sum += average_precision(counts, integral_);
      ++count;
    }
    metrics.emplace_back(spec_.name, 100 * ratio(sum, count));
  }

 private:
  bool counted(const Real* label) const { return counts_difficult_ || label[5] == 0; }

  // The row of the true box of its image and class that it overlaps most, if by enough; else -1.
  Index best_box(const Real* detection, const Value& labels) const {
    const Range rows = labels.structure->rows_of(static_cast<Index>(detection[0]));
    Index best = -1;
    Real most = threshold_;
    for (Index r = rows.begin; r < rows.end; ++r) {
      if (*labels.row(r) != detection[1]) continue;
      const Real share = overlap(ops::Box::at(detection + 3), ops::Box::at(labels.row(r) + 1));
      if (share <= most) continue;
      most = share;
      best = r;
    }
    return best;
  }

  Real threshold_;
  Real background_;
  bool counts_difficult_;
  bool integral_ = false;
  std::map<Real, ClassCounts> classes_;
};

}  // namespace

std::unique_ptr<Evaluator> make_detection_map(const LayerSpec& spec) {
  return std::make_unique<DetectionMap>(spec);
}

}  // namespace sampan::evaluators

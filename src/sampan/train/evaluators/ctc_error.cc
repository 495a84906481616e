#include <algorithm>

#include "sampan/base/error.h"
#include "sampan/ops/structured/edit_distance.h"
#include "sampan/train/evaluators/kinds.h"

namespace sampan::evaluators {
namespace {

// The best class of each frame, without repeats and blanks.
std::vector<Index> best_path(const Value& scores, Range rows, Index blank) {
  std::vector<Index> labels;
  for (Index r = rows.begin, previous = blank; r < rows.end; ++r) {
    const Index best = std::max_element(scores.row(r), scores.row(r + 1)) - scores.row(r);
    if (best != blank && best != previous) labels.push_back(best);
    previous = best;
  }
  return labels;
}

class CtcError final : public Counting<CtcError> {
 public:
  explicit CtcError(const LayerSpec& spec) : Counting(spec) {}

  void count(const EvaluatorInputs& inputs) {
    const Value& input = inputs.scores("input");
    const Index blank = spec_.attrs.integer("blank", input.width - 1);
    if (blank < 0 || blank >= input.width) {
      inputs.refuse("input", text("has ", input.width, " classes"),
                    text("have the blank, ", blank));
    }
    const Value& label = inputs.ids("label");
    inputs.require_sequence("input", input);
    inputs.require_sequence("label", label);
    const Index samples = input.structure->samples();
    if (label.structure->samples() != samples) {
      inputs.refuse("label", "has another number of samples", "have as many as the input");
    }
    for (Index sample = 0; sample < samples; ++sample) {
      const Array<Index> truth = label.ids.slice(label.structure->rows_of(sample));
      const std::vector<Index> found = best_path(input, input.structure->rows_of(sample), blank);
      const ops::Edits edits = ops::edits_between({truth.begin(), truth.end()}, found);
      const auto longer = static_cast<double>(std::max(truth.size(), std::ssize(found)));
      substitutions_ += ratio(static_cast<double>(edits.substitutions), longer);
      deletions_ += ratio(static_cast<double>(edits.deletions), longer);
      insertions_ += ratio(static_cast<double>(edits.insertions), longer);
      wrong_ += edits.total() > 0 ? 1 : 0;
      ++sequences_;
    }
  }

  void absorb(const CtcError& other) {
    substitutions_ += other.substitutions_;
    deletions_ += other.deletions_;
    insertions_ += other.insertions_;
    wrong_ += other.wrong_;
    sequences_ += other.sequences_;
  }

  void keep(MetricSerializer& serializer) override {
    serializer.keep(substitutions_, deletions_, insertions_, wrong_, sequences_);
  }

  void report(Metrics& metrics) const override {
    const double all = substitutions_ + deletions_ + insertions_;
    metrics.emplace_back(key("error"), ratio(all, sequences_));
    metrics.emplace_back(key("deletion_error"), ratio(deletions_, sequences_));
    metrics.emplace_back(key("insertion_error"), ratio(insertions_, sequences_));
    metrics.emplace_back(key("substitution_error"), ratio(substitutions_, sequences_));
    metrics.emplace_back(key("sequence_error"), ratio(wrong_, sequences_));
  }

 private:
  double substitutions_ = 0;
  double deletions_ = 0;
  double insertions_ = 0;
  double wrong_ = 0;
  double sequences_ = 0;
};

}  // namespace

std::unique_ptr<Evaluator> make_ctc_error(const LayerSpec& spec) {
  return std::make_unique<CtcError>(spec);
}

}  // namespace sampan::evaluators

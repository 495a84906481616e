#include <algorithm>
#include <array>
#include <compare>

#include "sampan/base/error.h"
#include "sampan/train/evaluators/kinds.h"

namespace sampan::evaluators {
namespace {

// An id is type * tags.size() + tag. The tags are Begin, Inside, End and Single.
struct Scheme {
  std::string_view name;
  std::string_view tags;
};

constexpr std::array kSchemes{Scheme{"plain", "I"}, Scheme{"IOB", "BI"}, Scheme{"IOE", "IE"},
                              Scheme{"IOBES", "BIES"}};

std::string_view tags_of(const LayerSpec& spec) {
  const std::string& name = spec.attrs.string("chunk_scheme");
  for (const Scheme& scheme : kSchemes) {
    if (scheme.name == name) return scheme.tags;
  }
  throw ModelError(text(evaluator_title(spec), ": chunk_scheme is '", name,
                        "', but must be plain, IOB, IOE or IOBES"));
}

struct Span {
  Index begin;
  Index end;
  Index type;

  auto operator<=>(const Span&) const = default;
};

class Chunk final : public Counting<Chunk> {
 public:
  explicit Chunk(const LayerSpec& spec)
      : Counting(spec),
        tags_(tags_of(spec)),
        types_(spec.attrs.integer("num_chunk_types")),
        excluded_(spec.attrs.integers("excluded_chunk_types")) {
    if (types_ < 1) {
      throw ModelError(
          text(evaluator_title(spec), ": num_chunk_types is ", types_, ", but must be 1 or more"));
    }
    std::sort(excluded_.begin(), excluded_.end());
  }

  void count(const EvaluatorInputs& inputs) {
    const Value& input = inputs.ids("input");
    const Value& label = inputs.ids("label");
    inputs.require_sequence("label", label);
    inputs.require_same_rows("label", label, input);
    inputs.require_ids_below("input", input, outside() + 1);
    inputs.require_ids_below("label", label, outside() + 1);

    const std::vector<Span> predicted = chunks(input.ids.data(), *label.structure);
    const std::vector<Span> actual = chunks(label.ids.data(), *label.structure);
    predicted_ += static_cast<double>(predicted.size());
    actual_ += static_cast<double>(actual.size());
    for (const Span& span : predicted) {
      if (std::binary_search(actual.begin(), actual.end(), span)) ++correct_;
    }
  }

  void absorb(const Chunk& other) {
    predicted_ += other.predicted_;
    actual_ += other.actual_;
    correct_ += other.correct_;
  }

  void keep(MetricSerializer& serializer) override {
    serializer.keep(predicted_, actual_, correct_);
  }

  void report(Metrics& metrics) const override {
    const double precision = ratio(correct_, predicted_);
    const double recall = ratio(correct_, actual_);
    metrics.emplace_back(key("precision"), precision);
    metrics.emplace_back(key("recall"), recall);
    metrics.emplace_back(key("F1-score"), f1_score(precision, recall));
  }

 private:
  Index tag_count() const { return static_cast<Index>(tags_.size()); }
  Index outside() const { return types_ * tag_count(); }

  bool continues(Index previous, Index id) const {
    const char last_tag = tags_[previous % tag_count()];
    const char tag = tags_[id % tag_count()];
    return previous / tag_count() == id / tag_count() && (last_tag == 'B' || last_tag == 'I') &&
           (tag == 'I' || tag == 'E');
  }

  // In rising order.
  std::vector<Span> chunks(const Index* ids, const Structure& structure) const {
    std::vector<Span> spans;
    for (Index sample = 0; sample < structure.samples(); ++sample) {
      const Range rows = structure.rows_of(sample);
      for (Index r = rows.begin; r < rows.end; ++r) {
        const Index type = ids[r] / tag_count();
        if (type == types_ || std::binary_search(excluded_.begin(), excluded_.end(), type))
          continue;
        if (r > rows.begin && continues(ids[r - 1], ids[r])) {
          ++spans.back().end;
        } else {
          spans.push_back({r, r + 1, type});
        }
      }
    }
    return spans;
  }

  std::string_view tags_;
  Index types_;
  std::vector<Index> excluded_;
  double predicted_ = 0;
  double actual_ = 0;
  double correct_ = 0;
};

}  // namespace

std::unique_ptr<Evaluator> make_chunk(const LayerSpec& spec) {
  return std::make_unique<Chunk>(spec);
}

}  // namespace sampan::evaluators

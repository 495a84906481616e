#include <algorithm>

#include "sampan/base/error.h"
#include "sampan/ops/structured/chunks.h"
#include "sampan/train/evaluators/kinds.h"

namespace sampan::evaluators {
namespace {

Index scheme_of(const LayerSpec& spec) {
  const std::string& name = spec.attrs.string("chunk_scheme");
  const auto* const found = std::ranges::find(ops::kChunkSchemes, name, &ops::ChunkScheme::name);
  if (found != ops::kChunkSchemes.end()) return found - ops::kChunkSchemes.begin();
  throw ModelError(text(evaluator_title(spec), ": chunk_scheme is '", name,
                        "', but must be plain, IOB, IOE or IOBES"));
}

class Chunk final : public Counting<Chunk> {
 public:
  explicit Chunk(const LayerSpec& spec)
      : Counting(spec),
        tags_(scheme_of(spec), spec.attrs.integer("num_chunk_types"),
              spec.attrs.integers("excluded_chunk_types")) {
    if (const Index types = spec.attrs.integer("num_chunk_types"); types < 1) {
      throw ModelError(
          text(evaluator_title(spec), ": num_chunk_types is ", types, ", but must be 1 or more"));
    }
  }

  void count(const EvaluatorInputs& inputs) {
    const Value& input = inputs.ids("input");
    const Value& label = inputs.ids("label");
    inputs.require_sequence("label", label);
    inputs.require_same_rows("label", label, input);
    inputs.require_ids_below("input", input, tags_.outside() + 1);
    inputs.require_ids_below("label", label, tags_.outside() + 1);

    for (Index sample = 0; sample < label.structure->samples(); ++sample) {
      const ops::ChunkCounts counts =
          tags_.count(input.ids.data(), label.ids.data(), label.structure->rows_of(sample));
      predicted_ += static_cast<double>(counts.predicted);
      actual_ += static_cast<double>(counts.actual);
      correct_ += static_cast<double>(counts.correct);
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
  ops::ChunkTags tags_;
  double predicted_ = 0;
  double actual_ = 0;
  double correct_ = 0;
};

}  // namespace

std::unique_ptr<Evaluator> make_chunk(const LayerSpec& spec) {
  return std::make_unique<Chunk>(spec);
}

}  // namespace sampan::evaluators

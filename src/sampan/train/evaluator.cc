#include "sampan/train/evaluator.h"

#include <array>

#include "sampan/base/error.h"
#include "sampan/train/evaluators/kinds.h"

namespace sampan {
namespace {

struct EvaluatorKind {
  const char* type;
  std::unique_ptr<Evaluator> (*make)(const LayerSpec&);
};

constexpr auto kKinds = std::to_array<EvaluatorKind>({
    {"auc", evaluators::make_auc},
    {"chunk", evaluators::make_chunk},
    {"classification_error", evaluators::make_classification_error},
    {"classification_error_printer", evaluators::make_classification_error_printer},
    {"column_sum", evaluators::make_column_sum},
    {"ctc_error", evaluators::make_ctc_error},
    {"detection_map", evaluators::make_detection_map},
    {"gradient_printer", evaluators::make_value_printer},
    {"maxframe_printer", evaluators::make_maxframe_printer},
    {"maxid_printer", evaluators::make_maxid_printer},
    {"pnpair", evaluators::make_pnpair},
    {"precision_recall", evaluators::make_precision_recall},
    {"seqtext_printer", evaluators::make_seqtext_printer},
    {"sum", evaluators::make_sum},
    {"value_printer", evaluators::make_value_printer},
});

}  // namespace

std::unique_ptr<Evaluator> make_evaluator(const LayerSpec& spec) {
  for (const EvaluatorKind& kind : kKinds) {
    if (spec.type == kind.type) return kind.make(spec);
  }
  std::string known;
  for (const EvaluatorKind& kind : kKinds) known += text(known.empty() ? "" : ", ", kind.type);
  throw ModelError(text(evaluator_title(spec), " is of an unknown type; the types are ", known));
}

}  // namespace sampan

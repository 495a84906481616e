#include "sampan/layers/rules/rules.h"

namespace sampan {
namespace {

Rules all_rules() {
  Rules rules;
  rules.merge(dense_rules());
  rules.merge(row_function_rules());
  rules.merge(row_product_rules());
  rules.merge(row_norm_rules());
  rules.merge(wide_rules());
  rules.merge(structured_rules());
  rules.merge(sequence_rules());
  rules.merge(recurrent_rules());
  rules.merge(convolution_rules());
  rules.merge(cost_rules());
  rules.merge(ctc_rules());
  rules.merge(image_function_rules());
  rules.merge(detection_rules());
  return rules;
}

}  // namespace

Var apply_rule(Layer& layer) {
  static const Rules kRules = all_rules();
  const auto found = kRules.find(layer.spec().type);
  if (found == kRules.end()) {
    layer.fail("this release of Sampan has no layer of type '", layer.spec().type, "'");
  }
  return found->second(layer);
}

}  // namespace sampan

#include "sampan/layers/rules/rules.h"

namespace sampan {
namespace {

Rules all_rules() {
  Rules rules{{"parameter", own_parameter}};
  for (const auto family :
       {dense_rules, row_function_rules, row_product_rules, row_norm_rules, wide_rules,
        structured_rules, sequence_rules, recurrent_rules, convolution_rules, cost_rules, ctc_rules,
        image_function_rules, detection_rules, transformer_rules}) {
    rules.merge(family());
  }
  return rules;
}

}  // namespace

Var apply_rule(Layer& layer) {
  if (const std::string_view op = layer.spec().op(); !op.empty()) return apply_op(layer, op);
  static const Rules kRules = all_rules();
  const auto found = kRules.find(layer.spec().type);
  if (found == kRules.end()) {
    layer.fail("this release of Sampan has no layer of type '", layer.spec().type, "'");
  }
  return found->second(layer);
}

}  // namespace sampan

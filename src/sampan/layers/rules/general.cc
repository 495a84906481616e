// The layers that are one op of the registry, and a parameter by itself.

#include <algorithm>

#include "sampan/graph/op.h"
#include "sampan/layers/rules/rules.h"
#include "sampan/ops/registry.h"

namespace sampan {
namespace {

Var operand(const Layer& layer, const OpDefinition& op, int input) {
  const unsigned bit = input_bit(std::min(input, 31));
  if ((op.id_inputs & bit) != 0) return layer.ids(input);
  if (const Var rowless = layer.input_parts(input).rowless) return rowless;
  if ((op.any_inputs & bit) != 0 && layer.any(input).kind() == Kind::kIds) return layer.ids(input);
  const Var x = (op.sparse_inputs & bit) != 0 ? layer.rows(input) : layer.dense(input);
  // The shapes were worked out from the declared size, which an image of the batch may not have.
  return x.width() == kVaries ? layer.sized(input) : x;
}

}  // namespace

Var apply_op(Layer& layer, std::string_view name) {
  const OpDefinition* op = ops::find_op(name);
  if (op == nullptr) layer.fail("this release of Sampan has no op '", name, "'");
  const int count = layer.input_count();
  if (op->inputs == OpDefinition::kAnyNumber ? count == 0 : count != op->inputs) {
    layer.fail("it cannot take ", count, " inputs");
  }
  std::vector<AttributeSpec> accepted = op->attributes;
  if (layer.attrs().has("device")) accepted.push_back({"device", AttributeSpec::Type::kInteger});
  layer.attrs().require_exactly(accepted);
  OpArguments arguments{
      layer.lowering().graph(), {}, layer.attrs(), layer.spec().name, layer.training()};
  for (int i = 0; i < count; ++i) arguments.inputs.push_back(operand(layer, *op, i));
  return op->build(arguments);
}

Var own_parameter(Layer& layer) {
  const Dims dims = layer.attrs().integers("shape");
  if (dims.empty() || std::ranges::min(dims) < 1) layer.fail("its shape is empty");
  return layer.weight(0, dims[0], product_of(dims) / dims[0]).with_dims(dims);
}

}  // namespace sampan

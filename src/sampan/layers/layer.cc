#include "sampan/layers/layer.h"

#include <algorithm>

#include "sampan/ops/core/elementwise.h"
#include "sampan/ops/core/graph_io.h"
#include "sampan/ops/core/require.h"
#include "sampan/ops/core/shapes.h"
#include "sampan/ops/core/softmax.h"

namespace sampan {
namespace {

Activation element_wise(const Layer& layer, std::string_view name) {
  if (name == "linear") return Activation::kLinear;
  if (name == "sigmoid") return Activation::kClampedSigmoid;
  if (name == "exponential") return Activation::kExp;
  const auto* const found = std::ranges::find(kActivations, name, &ActivationInfo::name);
  if (found != kActivations.end()) return found->activation;
  layer.fail("'", name, "' is not an activation that it can use");
}

}  // namespace

Index Layer::count(std::string_view name) const {
  const Index number = attrs().integer(name);
  if (number < 1) fail(name, " is ", number, ", but must be at least 1");
  return number;
}

int Layer::position(std::string_view role) const {
  const int found = spec_.find_role(role);
  if (found < 0) fail("it has no input '", role, "'");
  return found;
}

std::vector<int> Layer::positions(std::string_view role) const {
  std::vector<int> found;
  for (int i = position(role); i < input_count(); ++i) {
    if (spec_.roles[i] == role) found.push_back(i);
  }
  return found;
}

const LayerSpec& Layer::input_spec(int input) const {
  if (input >= input_count()) fail("it has ", input_count(), " inputs, and needs ", input + 1);
  return lowering_.spec(spec_.inputs[input]);
}

const LayerOutput& Layer::input_parts(int input) const {
  return lowering_.output(input_spec(input).name);
}

Var Layer::any(int input) const {
  const LayerOutput& parts = input_parts(input);
  if (!parts.value && !parts.ids) fail(input_spec(input).title(), " gives no rows to read");
  return parts.value ? parts.value : parts.ids;
}

Var Layer::rows(int input) const {
  const Var x = any(input);
  if (x.kind() == Kind::kIds) {
    fail("it needs vectors, but ", input_spec(input).title(),
         " gives integer ids. Turn them into vectors with layer.embedding");
  }
  return x;
}

Var Layer::dense(int input) const { return ops::dense(rows(input)); }

Var Layer::sized(int input) const {
  if (input_spec(input).size < 1) fail(input_spec(input).title(), " has no size");
  return ops::require_width(dense(input), input_spec(input).size);
}

Var Layer::row_weight() const { return ops::require_width(dense("weight"), 1); }

Var Layer::ids(int input) const {
  const Var x = input_parts(input).ids;
  if (!x) {
    fail("it needs integer ids, but ", input_spec(input).title(),
         " gives vectors. Ids come from layer.max_id or a data layer of an integer_value type");
  }
  return x;
}

Var Layer::sequence(int input, int level) const {
  const Var x = any(input);
  if (x.level() < level && input_spec(input).type == "memory") {
    fail("it needs ", level_name(level), ", but ", input_spec(input).title(), " starts as ",
         level_name(x.level()), ". A memory starts as a sequence if its boot_layer is one");
  }
  if (x.level() < level) {
    fail("it needs ", level_name(level), ", but ", input_spec(input).title(), " gives ",
         level_name(x.level()), ". The level comes from the data layer's type, such as ",
         level == 1 ? "dense_vector_sequence" : "dense_vector_sub_sequence");
  }
  return x.kind() == Kind::kIds ? x : ops::dense(x);
}

bool Layer::has_weight(int index) const {
  return index < std::ssize(spec_.weights) && !spec_.weights[index].empty();
}

Var Layer::shaped(const std::string& parameter, Index rows, Index width) const {
  if (rows <= 0 || width <= 0) fail("parameter '", parameter, "' would be ", rows, " by ", width);
  const Var declared = lowering_.parameter(parameter, checked_product(rows, width));
  return declared.width() == width ? declared : ops::recut(declared, width);
}

Var Layer::weight(int index, Index rows, Index width) const {
  if (!has_weight(index)) fail("it has no weight ", index);
  return shaped(spec_.weights[index], rows, width);
}

Var Layer::bias(Index width) {
  bias_taken_ = true;
  return spec_.bias.empty() ? Var() : shaped(spec_.bias, 1, width);
}

Var Layer::activate(Var x) {
  activated_ = true;
  return apply_activation(*this, x, spec_.act);
}

Activation Layer::activation(std::string_view attribute, const char* otherwise) const {
  return element_wise(*this, attrs().string(attribute, otherwise));
}

Var Layer::cost(Var values) const {
  if (has("weight")) values = values * row_weight();
  return ops::scale_gradient(values, real("coeff", 1));
}

Var apply_activation(const Layer& layer, Var x, const std::string& name) {
  if (name == "linear") return x;
  if (name == "softmax") return ops::softmax(ops::dense(x), kClassicSoftmaxFloor);
  if (name != "sequence_softmax") return ops::activate(ops::dense(x), element_wise(layer, name));
  if (x.level() == 0) layer.fail("SequenceSoftmax needs a sequence, but it has ", level_name(0));
  return ops::sequence_softmax(ops::dense(x), kClassicSoftmaxFloor);
}

}  // namespace sampan

// The element-wise ops under NumPy's names, with its broadcasting.

#include "sampan/ops/core/arithmetic.h"

#include "sampan/ops/core/axes.h"
#include "sampan/ops/core/elementwise.h"
#include "sampan/ops/core/graph_io.h"
#include "sampan/ops/core/random.h"
#include "sampan/ops/registry.h"

namespace sampan::ops {
namespace {

OpDefinition unary_op(std::vector<AttributeSpec> attributes,
                      std::function<Var(Var, const OpArguments&)> function) {
  return {1, std::move(attributes), [function = std::move(function)](const OpArguments& op) {
            return function(as_row(op.inputs[0]), op).with_dims(op.inputs[0].dims());
          }};
}

OpDefinition binary_op(Var (*function)(Var, Var)) {
  return {2, {}, [function](const OpArguments& op) {
            return broadcasting(op.inputs[0], op.inputs[1], function);
          }};
}

Var negative(Var x) { return affine(x, -1); }

Var affine_op(Var x, const OpArguments& op) {
  return affine(x, static_cast<Real>(op.attrs.real("slope")),
                static_cast<Real>(op.attrs.real("intercept")));
}

// Scales up in training, so that inference has nothing to do.
Var inverted_dropout(Var x, const OpArguments& op) {
  const auto rate = static_cast<Real>(op.attrs.real("rate"));
  if (!x.has_rows()) op.graph.refuse("it needs rows, but its input has the shape ", numpy_shape(x));
  if (rate < 0 || rate >= 1) op.graph.refuse("rate is ", rate, ", but must be from 0 to below 1");
  return op.training && rate > 0 ? affine(dropout(x, rate, op.layer), 1 / (1 - rate)) : x;
}

Var where(const OpArguments& op) {
  return broadcasting(op.inputs,
                      [](const std::vector<Var>& x) { return select(x[0], x[1], x[2]); });
}

}  // namespace

Var broadcasting(std::vector<Var> operands, FunctionRef<Var(const std::vector<Var>&)> function) {
  const Dims dims = common_dims(operands);
  // The kernels repeat a single number themselves, and a value without rows over the rows.
  for (Var& x : operands) x = as_row(product_of(x.dims()) == 1 ? x : broadcast_to(x, dims));
  return function(operands).with_dims(dims);
}

Var broadcasting(Var a, Var b, Var (*function)(Var, Var)) {
  return broadcasting({a, b}, [&](const std::vector<Var>& x) { return function(x[0], x[1]); });
}

OpDefinitions arithmetic_ops() {
  using enum AttributeSpec::Type;
  OpDefinitions all{
      {"add", binary_op(operator+)},
      {"subtract", binary_op(operator-)},
      {"multiply", binary_op(operator*)},
      {"divide", binary_op(operator/)},
      {"power", binary_op(power)},
      {"maximum", binary_op(maximum)},
      {"minimum",
       binary_op([](Var a, Var b) { return negative(maximum(negative(a), negative(b))); })},
      {"less", binary_op(less)},
      {"less_equal", binary_op([](Var a, Var b) { return less(a, b) + equal(a, b); })},
      {"equal", binary_op(equal)},
      {"where", {3, {}, where}},
      {"affine", unary_op({{"slope", kReal}, {"intercept", kReal}}, affine_op)},
      {"dropout", unary_op({{"rate", kReal}}, inverted_dropout)},
      {"stop_gradient", unary_op({}, [](Var x, const OpArguments&) { return stop_gradient(x); })},
  };
  for (const ActivationInfo& info : kActivations) {
    all[info.name] =
        unary_op({}, [&info](Var x, const OpArguments&) { return activate(x, info.activation); });
  }
  return all;
}

}  // namespace sampan::ops

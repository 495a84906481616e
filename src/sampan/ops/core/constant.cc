// Numbers that a description holds itself.

#include <algorithm>
#include <cmath>
#include <limits>

#include "sampan/graph/op.h"
#include "sampan/ops/registry.h"

namespace sampan::ops {
namespace {

// JSON has no infinity, so the largest double stands for it.
Real to_real(double number) {
  if (std::abs(number) < std::numeric_limits<Real>::max()) return static_cast<Real>(number);
  return std::copysign(std::numeric_limits<Real>::infinity(), number < 0 ? Real{-1} : Real{1});
}

class ConstantOp final : public Op {
 public:
  explicit ConstantOp(const std::vector<double>& values)
      : Op("constant", {.differentiable = false}), values_(values.size()) {
    std::ranges::transform(values, values_.begin(), to_real);
  }

  void compute(Call& call) const override {
    call.out() = Value::matrix(1, std::ssize(values_));
    call.allocate();
    put_reals(values_, call.out().row(0));
  }
  OpAttributes attributes() const override { return {{"values", values_}}; }

 private:
  std::vector<Real> values_;
};

Var constant(const OpArguments& op) {
  const Dims dims = op.attrs.integers("shape");
  const std::vector<double> values = op.attrs.reals("values");
  if (std::ranges::any_of(dims, [](Index extent) { return extent < 1; }) ||
      product_of(dims) != std::ssize(values)) {
    op.graph.refuse("its ", values.size(), " values do not fill its shape, or that is empty");
  }
  return op.graph
      .add(std::make_unique<ConstantOp>(values), {}, {{Kind::kDense, std::ssize(values)}})[0]
      .with_dims(dims);
}

}  // namespace

OpDefinitions constant_ops() {
  using enum AttributeSpec::Type;
  return {{"constant", {0, {{"shape", kIntegers}, {"values", kReals}}, constant}}};
}

}  // namespace sampan::ops

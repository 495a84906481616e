#pragma once

#include <vector>

#include "sampan/backend/elementwise.h"
#include "sampan/graph/op.h"

// Element-wise arithmetic. An operand of width 1 is broadcast over the columns, and a parameter of
// one row over the rows. The result has the structure of the first operand that has one.

namespace sampan::ops {

class ElementwiseOp final : public RangeOp {
 public:
  ElementwiseOp(ElementwiseProgram program, std::vector<Broadcast> broadcasts);

  const ElementwiseProgram& program() const { return program_; }
  const std::vector<Broadcast>& broadcasts() const { return broadcasts_; }
  // Whether it is this one instruction and no more.
  bool is(Opcode opcode) const;

  OpAttributes attributes() const override;
  void shape(Call& call) const override;
  void run(const Call& call, Range rows) const override;
  void run_parallel(const Call& call, Range rows) const override;
  void gradient(Backward& backward) const override;
  bool may_overwrite(int output, int input) const override;

 private:
  Index effort() const override;
  // Some columns only if there is one row.
  void run_part(const Call& call, Range rows, Range columns) const;

  ElementwiseProgram program_;
  std::vector<Broadcast> broadcasts_;
};

// slope * x + intercept
Var affine(Var x, Real slope, Real intercept = 0);
Var activate(Var x, Activation activation);
// 0 where b is 0, with no gradient there.
Var divide_or_zero(Var a, Var b);
Var power(Var a, Var b);
// The gradient passes on the closed interval.
Var clamp(Var x, Real low, Real high);
// 1 or 0.
Var within(Var x, Real low, Real high);
Var less(Var a, Var b);
Var equal(Var a, Var b);
// Equal operands share the gradient.
Var maximum(Var a, Var b);
// a where the condition is not 0, else b.
Var select(Var condition, Var a, Var b);

}  // namespace sampan::ops

namespace sampan {

Var operator+(Var a, Var b);
Var operator-(Var a, Var b);
Var operator*(Var a, Var b);
Var operator/(Var a, Var b);

}  // namespace sampan

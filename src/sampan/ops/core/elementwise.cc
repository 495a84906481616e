#include "sampan/ops/core/elementwise.h"

#include <algorithm>
#include <array>

#include "sampan/base/error.h"
#include "sampan/ops/core/columns.h"

namespace sampan::ops {
namespace {

Spread spread_of(const Type& operand, const Type& result) {
  const bool narrow = operand.width == 1 && result.width != 1;
  if (operand.domain == result.domain) return narrow ? Spread::kPerRow : Spread::kFull;
  return narrow ? Spread::kScalar : Spread::kPerColumn;
}

// The instruction reads the operands in order.
Var map(Instruction instruction, const std::vector<Var>& operands) {
  const auto leader = std::find_if(operands.begin(), operands.end(),
                                   [](const Var& operand) { return operand.domain() != kGlobal; });
  Type result = rows_like(leader == operands.end() ? operands[0] : *leader, 1);
  for (const Var& operand : operands) {
    if (result.width == 1 || operand.width() == kVaries) result.width = operand.width();
  }
  std::vector<Spread> spreads;
  spreads.reserve(operands.size());
  for (const Var& operand : operands) spreads.push_back(spread_of(operand.type(), result));
  const int count = static_cast<int>(operands.size());
  instruction.a = 0;
  instruction.b = count > 1 ? 1 : -1;
  instruction.c = count > 2 ? 2 : -1;
  return emit(std::make_unique<MapOp>(Expression{count, {instruction}, {count}}, spreads), operands,
              result);
}

// The gradient of an operand, at the full shape of the result; nothing if it has none.
Var partial(const Instruction& instruction, const Backward& backward, int operand) {
  const Var g = backward.d(0);
  const Var y = backward.out(0);
  const Var a = backward.in(0);
  const Var b = backward.input_count() > 1 ? backward.in(1) : Var();
  const bool first = operand == 0;
  switch (instruction.opcode) {
    case Opcode::kAdd:
      return g;
    case Opcode::kSubtract:
      return first ? g : affine(g, -1);
    case Opcode::kMultiply:
      return g * (first ? b : a);
    case Opcode::kDivide:
      return first ? g / b : affine(g * y / b, -1);
    case Opcode::kDivideOrZero:
      return first ? divide_or_zero(g, b) : affine(divide_or_zero(g * y, b), -1);
    case Opcode::kPower:
      return first ? g * b * power(a, affine(b, 1, -1)) : g * y * activate(a, Activation::kLog);
    case Opcode::kAffine:
      return affine(g, instruction.alpha);
    case Opcode::kClamp:
      return g * within(a, instruction.alpha, instruction.beta);
    case Opcode::kSelect:
      if (first) return {};
      return operand == 1 ? select(a, g, affine(g, 0)) : select(a, affine(g, 0), g);
    case Opcode::kActivate:
      return map({.opcode = Opcode::kActivationGradient, .activation = instruction.activation},
                 {g, derivative_needs_argument(instruction.activation) ? a : y});
    default:
      return {};
  }
}

bool spans_rows(Spread spread) { return spread == Spread::kFull || spread == Spread::kPerRow; }

bool spans_columns(Spread spread) {
  return spread == Spread::kFull || spread == Spread::kPerColumn;
}

}  // namespace

MapOp::MapOp(Expression expression, std::vector<Spread> spreads)
    : RangeOp("map", Split::kRows, {.row_wise = true}),
      expression_(std::move(expression)),
      spreads_(std::move(spreads)) {}

bool MapOp::is(Opcode opcode) const {
  return expression_.code.size() == 1 && expression_.code[0].opcode == opcode;
}

void MapOp::shape(Call& call) const {
  call.check_aligned();
  const auto first = [&](bool (*spans)(Spread)) -> const Value& {
    return call.in(
        static_cast<int>(std::find_if(spreads_.begin(), spreads_.end(), spans) - spreads_.begin()));
  };
  Value result = first(spans_rows).dense_like();
  result.width = first(spans_columns).width;
  for (int i = 0; i < call.input_count(); ++i) {
    call.check_width(i, spans_columns(spreads_[i]) ? result.width : 1);
    expect(call.in(i).rows == (spans_rows(spreads_[i]) ? result.rows : 1),
           "the operands of a map fit its rows");
    if (result.image.height == 0 && spreads_[i] == Spread::kFull) result.image = call.in(i).image;
  }
  for (Value* output : call.outputs) *output = result;
}

void MapOp::run(const Call& call, Range rows) const {
  std::array<Operand, Expression::kMaxRegisters> inputs;
  std::array<Real*, Expression::kMaxRegisters> outputs;
  for (int i = 0; i < call.input_count(); ++i) {
    inputs[i] = {call.in(i).row(spans_rows(spreads_[i]) ? rows.begin : 0), spreads_[i]};
  }
  for (std::size_t i = 0; i < call.outputs.size(); ++i) {
    outputs[i] = call.outputs[i]->row(rows.begin);
  }
  call.backend().map->map(expression_, {inputs.data(), call.inputs.size()},
                          {outputs.data(), call.outputs.size()}, rows.size(), call.out().width);
}

void MapOp::gradient(Backward& backward) const {
  expect(expression_.code.size() == 1, "maps are fused only after the gradient pass");
  for (int i = 0; i < backward.input_count(); ++i) {
    if (!backward.wants(i)) continue;
    Var term = partial(expression_.code[0], backward, i);
    if (!term) continue;
    if (!spans_columns(spreads_[i])) term = row_sums(term);
    if (!spans_rows(spreads_[i])) term = column_sums(term);
    backward.add(i, term);
  }
}

bool MapOp::may_overwrite(int output, int input) const {
  const auto later =
      expression_.code.begin() + (expression_.outputs[output] - expression_.inputs + 1);
  return spreads_[input] == Spread::kFull &&
         std::none_of(later, expression_.code.end(), [&](const Instruction& instruction) {
           return instruction.a == input || instruction.b == input || instruction.c == input;
         });
}

Index MapOp::effort() const {
  return 1 + (2 * std::count_if(expression_.code.begin(), expression_.code.end(),
                                [](const Instruction& instruction) {
                                  return instruction.opcode == Opcode::kActivate;
                                }));
}

Var affine(Var x, Real slope, Real intercept) {
  if (slope == 1 && intercept == 0) return x;
  return map({.opcode = Opcode::kAffine, .alpha = slope, .beta = intercept}, {x});
}

Var activate(Var x, Activation activation) {
  if (activation == Activation::kLinear) return x;
  return map({.opcode = Opcode::kActivate, .activation = activation}, {x});
}

Var divide_or_zero(Var a, Var b) { return map({Opcode::kDivideOrZero}, {a, b}); }

Var power(Var a, Var b) { return map({Opcode::kPower}, {a, b}); }

Var clamp(Var x, Real low, Real high) {
  return map({.opcode = Opcode::kClamp, .alpha = low, .beta = high}, {x});
}

Var within(Var x, Real low, Real high) {
  return map({.opcode = Opcode::kWithin, .alpha = low, .beta = high}, {x});
}

Var less(Var a, Var b) { return map({Opcode::kLess}, {a, b}); }

Var select(Var condition, Var a, Var b) { return map({Opcode::kSelect}, {condition, a, b}); }

}  // namespace sampan::ops

namespace sampan {

Var operator+(Var a, Var b) { return ops::map({Opcode::kAdd}, {a, b}); }

Var operator-(Var a, Var b) { return ops::map({Opcode::kSubtract}, {a, b}); }

Var operator*(Var a, Var b) { return ops::map({Opcode::kMultiply}, {a, b}); }

Var operator/(Var a, Var b) { return ops::map({Opcode::kDivide}, {a, b}); }

}  // namespace sampan

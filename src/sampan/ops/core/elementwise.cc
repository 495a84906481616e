#include "sampan/ops/core/elementwise.h"

#include <algorithm>
#include <array>
#include <ranges>

#include "sampan/base/error.h"
#include "sampan/base/thread_pool.h"
#include "sampan/ops/core/reductions.h"

namespace sampan::ops {
namespace {

Broadcast broadcast_of(const Type& operand, const Type& result) {
  const bool narrow = operand.width == 1 && result.width != 1;
  if (operand.domain == result.domain) return narrow ? Broadcast::kPerRow : Broadcast::kFull;
  return narrow ? Broadcast::kScalar : Broadcast::kPerColumn;
}

// The instruction reads the operands in order.
Var map(Instruction instruction, const std::vector<Var>& operands) {
  const auto leader = std::find_if(operands.begin(), operands.end(),
                                   [](const Var& operand) { return operand.domain() != kGlobal; });
  Type result = rows_like(leader == operands.end() ? operands[0] : *leader, 1);
  for (const Var& operand : operands) {
    if (result.width == 1 || operand.width() == kVaries) result.width = operand.width();
  }
  std::vector<Broadcast> broadcasts;
  broadcasts.reserve(operands.size());
  for (const Var& operand : operands) broadcasts.push_back(broadcast_of(operand.type(), result));
  const int count = static_cast<int>(operands.size());
  instruction.a = 0;
  instruction.b = count > 1 ? 1 : -1;
  instruction.c = count > 2 ? 2 : -1;
  Var y = emit(std::make_unique<ElementwiseOp>(ElementwiseProgram{count, {instruction}, {count}},
                                               broadcasts),
               operands, result);
  for (const Var& operand : operands | std::views::reverse) {
    if (operand.has_rows() == y.has_rows()) y = y.shaped_like(operand);
  }
  return y;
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
      // Where the factor is 0 so is the gradient, though the other factor is infinite at a = 0.
      return g * (first ? select(b, b * power(a, affine(b, 1, -1)), b)
                        : select(y, y * activate(a, Activation::kLog), y));
    case Opcode::kMaximum:
      return g * (less(first ? b : a, first ? a : b) + affine(equal(a, b), 0.5));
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

std::string_view name_of(const ElementwiseProgram& program) {
  // In the order of the opcodes.
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"copy", "fill_with", "add", "subtract", "multiply", "divide", "divide_or_zero", "power",
       "affine", "clamp", "within", "less", "equal", "maximum", "where", "activation",
       "activation_gradient"});
  static_assert(kNames.size() == static_cast<std::size_t>(Opcode::kActivationGradient) + 1);
  if (program.code.size() != 1) return "fused_elementwise";
  const Instruction& only = program.code[0];
  return only.opcode == Opcode::kActivate ? info_of(only.activation).name
                                          : kNames[static_cast<int>(only.opcode)];
}

bool spans_rows(Broadcast broadcast) {
  return broadcast == Broadcast::kFull || broadcast == Broadcast::kPerRow;
}

bool spans_columns(Broadcast broadcast) {
  return broadcast == Broadcast::kFull || broadcast == Broadcast::kPerColumn;
}

}  // namespace

ElementwiseOp::ElementwiseOp(ElementwiseProgram program, std::vector<Broadcast> broadcasts)
    : RangeOp(name_of(program), Split::kRows, {.row_wise = true, .joins_steps = true}),
      program_(std::move(program)),
      broadcasts_(std::move(broadcasts)) {}

bool ElementwiseOp::is(Opcode opcode) const {
  return program_.code.size() == 1 && program_.code[0].opcode == opcode;
}

OpAttributes ElementwiseOp::attributes() const {
  if (!is(Opcode::kAffine) && !is(Opcode::kClamp)) return {};
  return {{"alpha", program_.code[0].alpha}, {"beta", program_.code[0].beta}};
}

void ElementwiseOp::shape(Call& call) const {
  call.check_aligned();
  const auto first = [&](bool (*spans)(Broadcast)) -> const Value& {
    return call.in(static_cast<int>(std::find_if(broadcasts_.begin(), broadcasts_.end(), spans) -
                                    broadcasts_.begin()));
  };
  Value result = first(spans_rows).dense_like();
  result.width = first(spans_columns).width;
  for (int i = 0; i < call.input_count(); ++i) {
    call.check_width(i, spans_columns(broadcasts_[i]) ? result.width : 1);
    expect(call.in(i).rows == (spans_rows(broadcasts_[i]) ? result.rows : 1),
           "the operands of a map fit its rows");
    if (result.dims.empty() && broadcasts_[i] == Broadcast::kFull) result.dims = call.in(i).dims;
  }
  for (Value* output : call.outputs) *output = result;
}

void ElementwiseOp::run_part(const Call& call, Range rows, Range columns) const {
  std::array<Operand, ElementwiseProgram::kMaxRegisters> inputs;
  std::array<Real*, ElementwiseProgram::kMaxRegisters> outputs;
  for (int i = 0; i < call.input_count(); ++i) {
    const Real* row = call.in(i).row(spans_rows(broadcasts_[i]) ? rows.begin : 0);
    inputs[i] = {row + (spans_columns(broadcasts_[i]) ? columns.begin : 0), broadcasts_[i]};
  }
  for (std::size_t i = 0; i < call.outputs.size(); ++i) {
    outputs[i] = call.outputs[i]->row(rows.begin) + columns.begin;
  }
  call.backend().elementwise->run(program_, {inputs.data(), call.inputs.size()},
                                  {outputs.data(), call.outputs.size()}, rows.size(),
                                  columns.size());
}

void ElementwiseOp::run(const Call& call, Range rows) const {
  run_part(call, rows, {0, call.out().width});
}

// A function of whole parameters has a single long row.
void ElementwiseOp::run_parallel(const Call& call, Range rows) const {
  if (rows.size() != 1 || call.out().structure) return RangeOp::run_parallel(call, rows);
  parallel_ranges(call.out().width, effort() * (call.input_count() + std::ssize(call.outputs)),
                  [&](Range columns) { run_part(call, rows, columns); });
}

void ElementwiseOp::gradient(Backward& backward) const {
  expect(program_.code.size() == 1, "maps are fused only after the gradient pass");
  for (int i = 0; i < backward.input_count(); ++i) {
    if (!backward.wants(i)) continue;
    Var term = partial(program_.code[0], backward, i);
    if (!term) continue;
    if (!spans_columns(broadcasts_[i])) term = row_sums(term);
    if (!spans_rows(broadcasts_[i])) term = column_sums(term);
    backward.add(i, term);
  }
}

bool ElementwiseOp::may_overwrite(int output, int input) const {
  const auto later = program_.code.begin() + (program_.outputs[output] - program_.inputs + 1);
  return broadcasts_[input] == Broadcast::kFull &&
         std::none_of(later, program_.code.end(), [&](const Instruction& instruction) {
           return instruction.a == input || instruction.b == input || instruction.c == input;
         });
}

Index ElementwiseOp::effort() const {
  return 1 + (2 * std::count_if(program_.code.begin(), program_.code.end(),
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

Var equal(Var a, Var b) { return map({Opcode::kEqual}, {a, b}); }

Var maximum(Var a, Var b) { return map({Opcode::kMaximum}, {a, b}); }

Var select(Var condition, Var a, Var b) { return map({Opcode::kSelect}, {condition, a, b}); }

}  // namespace sampan::ops

namespace sampan {

Var operator+(Var a, Var b) { return ops::map({Opcode::kAdd}, {a, b}); }

Var operator-(Var a, Var b) { return ops::map({Opcode::kSubtract}, {a, b}); }

Var operator*(Var a, Var b) { return ops::map({Opcode::kMultiply}, {a, b}); }

Var operator/(Var a, Var b) { return ops::map({Opcode::kDivide}, {a, b}); }

}  // namespace sampan

#include <array>

#include "sampan/backend/cuda/kernels/reduce.h"
#include "sampan/backend/cuda/kernels/tables.h"

namespace sampan::cuda {
namespace {

// An expression with its arrays, as a kernel's argument. Register k < inputs is loaded from
// sources[k], and any other is stored in targets[k] unless that is null.
struct MapProgram {
  static constexpr int kRegisters = Expression::kMaxRegisters;

  int inputs = 0;
  int registers = 0;
  std::array<In, kRegisters> sources;
  std::array<Spread, kRegisters> spreads{};
  std::array<Instruction, kRegisters> code;
  std::array<Out, kRegisters> targets;
  Index width = 0;

  SAMPAN_SHARED void operator()(Index i) const {
    std::array<Real, kRegisters> values;
    for (int k = 0; k < inputs; ++k) values[k] = sources[k][place(spreads[k], i)];
    const auto read = [&](int number) { return number < 0 ? 0 : values[number]; };
    for (int k = inputs; k < registers; ++k) {
      const Instruction step = code[k];
      values[k] = scalar::execute(step, read(step.a), read(step.b), read(step.c));
      if (targets[k] != nullptr) targets[k][i] = values[k];
    }
  }

  constexpr Index place(Spread spread, Index i) const {
    if (spread == Spread::kFull) return i;
    if (spread == Spread::kScalar) return 0;
    return spread == Spread::kPerRow ? i / width : i % width;
  }
};

void map(const Expression& expression, std::span<const Operand> inputs,
         std::span<Real* const> outputs, Index rows, Index width) {
  if (rows * width == 0) return;
  expect(inputs.size() + expression.code.size() <= MapProgram::kRegisters,
         "an expression fits its registers");
  MapProgram program{.width = width};
  for (const Operand input : inputs) {
    program.sources[program.inputs] = input.data;
    program.spreads[program.inputs++] = input.spread;
  }
  program.registers = program.inputs;
  for (const Instruction& step : expression.code) program.code[program.registers++] = step;
  for (std::size_t k = 0; k < outputs.size(); ++k)
    program.targets[expression.outputs[k]] = outputs[k];
  launch(rows * width, program);
}

void find_largest_magnitude(In items, Index count, Out out) {
  reduce<FirstMax>(
      {1, count}, 1,
      [=] SAMPAN_SHARED(Index, Index i, Index) { return FirstMax{std::abs(items[i]), i}; },
      [=] SAMPAN_SHARED(Index, Index, FirstMax largest) {
        out[0] = std::isnan(largest.value) ? kInfinity : largest.value;
      });
}

Real largest_magnitude(In items, Index count) {
  const Scratch<Real> result(1);
  find_largest_magnitude(items, count, result.view());
  return result.first();
}

}  // namespace

void add_map_kernels(Tables& tables) {
  tables.map.map = map;
  tables.map.largest_magnitude = Entry<largest_magnitude>();
  tables.batch.largest_magnitude = Entry<find_largest_magnitude>();
}

}  // namespace sampan::cuda

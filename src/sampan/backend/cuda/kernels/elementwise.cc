#include <array>

#include "sampan/backend/cuda/kernels/reduce.h"
#include "sampan/backend/cuda/kernels/tables.h"

namespace sampan::cuda {
namespace {

// How a register gets its value: from the source if there is one, or else by the instruction.
struct MapStep {
  In source;
  Spread spread = Spread::kFull;
  Instruction instruction;
  Out target;  // optional

  constexpr Index place(Index i, Index width) const {
    if (spread == Spread::kFull) return i;
    if (spread == Spread::kScalar) return 0;
    return spread == Spread::kPerRow ? i / width : i % width;
  }
};

void map(const Expression& expression, std::span<const Operand> inputs,
         std::span<Real* const> outputs, Index rows, Index width) {
  if (rows * width == 0) return;
  std::vector<MapStep> program;
  program.reserve(inputs.size() + expression.code.size());
  for (const Operand input : inputs)
    program.push_back({.source = input.data, .spread = input.spread});
  for (const Instruction& step : expression.code) program.push_back({.instruction = step});
  for (std::size_t k = 0; k < outputs.size(); ++k)
    program[expression.outputs[k]].target = outputs[k];
  expect(program.size() <= Expression::kMaxRegisters, "an expression fits its registers");
  // As an argument of the kernel, the program would be copied to each thread's local memory.
  const Scratch<MapStep> staged(program);
  const View<const MapStep> steps = staged.view();
  const auto count = static_cast<int>(program.size());
  launch(rows * width, [=] SAMPAN_SHARED(Index i) {
    std::array<Real, Expression::kMaxRegisters> values;
    const auto read = [&](int number) { return number < 0 ? 0 : values[number]; };
    for (int k = 0; k < count; ++k) {
      const MapStep& step = steps[k];
      const Instruction& code = step.instruction;
      values[k] = step.source != nullptr
                      ? step.source[step.place(i, width)]
                      : scalar::execute(code, read(code.a), read(code.b), read(code.c));
      if (step.target != nullptr) step.target[i] = values[k];
    }
  });
}

Real largest_magnitude(In items, Index count) {
  const Scratch<Real> result(1);
  const Out out = result.view();
  reduce<FirstMax>(
      {1, count}, 1,
      [=] SAMPAN_SHARED(Index, Index i, Index) { return FirstMax{std::abs(items[i]), i}; },
      [=] SAMPAN_SHARED(Index, Index, FirstMax largest) {
        out[0] = std::isnan(largest.value) ? kInfinity : largest.value;
      });
  return result.first();
}

}  // namespace

void add_map_kernels(Tables& tables) {
  tables.map.map = map;
  tables.map.largest_magnitude = Entry<largest_magnitude>();
}

}  // namespace sampan::cuda

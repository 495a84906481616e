#include <array>

#include "sampan/backend/cuda/kernels/reduce.h"
#include "sampan/backend/cuda/kernels/tables.h"

namespace sampan::cuda {
namespace {

// How a register gets its value: from the source if there is one, or else by the instruction.
struct DeviceInstruction {
  In source;
  Broadcast broadcast = Broadcast::kFull;
  Instruction instruction;
  Out target;  // optional

  constexpr Index place(Index i, Index width) const {
    if (broadcast == Broadcast::kFull) return i;
    if (broadcast == Broadcast::kScalar) return 0;
    return broadcast == Broadcast::kPerRow ? i / width : i % width;
  }
};

void run_program(const ElementwiseProgram& program, std::span<const Operand> inputs,
                 std::span<Real* const> outputs, Index rows, Index width) {
  if (rows * width == 0) return;
  std::vector<DeviceInstruction> instructions;
  instructions.reserve(inputs.size() + program.code.size());
  for (const Operand input : inputs)
    instructions.push_back({.source = input.data, .broadcast = input.broadcast});
  for (const Instruction& step : program.code) instructions.push_back({.instruction = step});
  for (std::size_t k = 0; k < outputs.size(); ++k)
    instructions[program.outputs[k]].target = outputs[k];
  expect(instructions.size() <= ElementwiseProgram::kMaxRegisters,
         "an expression fits its registers");
  // As an argument of the kernel, the program would be copied to each thread's local memory.
  const Scratch<DeviceInstruction> staged(instructions);
  const View<const DeviceInstruction> steps = staged.view();
  const auto count = static_cast<int>(instructions.size());
  launch(rows * width, [=] SAMPAN_SHARED(Index i) {
    std::array<Real, ElementwiseProgram::kMaxRegisters> values;
    const auto read = [&](int number) { return number < 0 ? 0 : values[number]; };
    for (int k = 0; k < count; ++k) {
      const DeviceInstruction& step = steps[k];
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

void add_elementwise_kernels(Tables& tables) {
  tables.elementwise.run = run_program;
  tables.elementwise.largest_magnitude = Entry<largest_magnitude>();
}

}  // namespace sampan::cuda

#include "sampan/backend/cuda/kernels/steps.h"
#include "sampan/backend/cuda/kernels/tables.h"

namespace sampan::cuda {
namespace {

template <int kArrays>
ElementwiseCommand<kArrays> command_for(std::span<const Operand> inputs,
                                        std::span<Real* const> outputs, Index width, int program) {
  ElementwiseCommand<kArrays> command{width, program};
  auto array = command.arrays.begin();
  for (const Operand& input : inputs) *array++ = const_cast<Real*>(input.data);
  for (Real* const output : outputs) *array++ = output;
  return command;
}

void run_program(const ElementwiseProgram& program, std::span<const Operand> inputs,
                 std::span<Real* const> outputs, Index rows, Index width) {
  if (rows * width == 0) return;
  const DeviceProgram code(program, inputs);
  if (joins_steps() && inputs.size() + outputs.size() <= kMostCommandArrays) {
    return join_step(rows, [&](JoinedSteps& steps) {
      return command_for<kMostCommandArrays>(inputs, outputs, width, steps.number_of(code));
    });
  }
  const auto command = command_for<DeviceProgram::kRegisters>(inputs, outputs, width, 0);
  launch(rows, width, [=] SAMPAN_SHARED(Index r, Index j) { command.run(code, r, j); });
}

Real largest_magnitude(In items, Index count) {
  const Scratch<Real> result(1);
  const Out out = result.view();
  reduce<Extent>(
      {1, count}, 1, [=] SAMPAN_SHARED(Index, Index i, Index) { return Extent::of(items[i]); },
      [=] SAMPAN_SHARED(Index, Index, Extent extent) { out[0] = extent.largest; });
  return result.first();
}

}  // namespace

void add_elementwise_kernels(Tables& tables) {
  tables.elementwise.run = run_program;
  tables.elementwise.largest_magnitude = Entry<largest_magnitude>();
}

}  // namespace sampan::cuda

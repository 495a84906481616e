#include <algorithm>
#include <array>
#include <limits>

#include "sampan/backend/cpu/tables.h"
#include "sampan/backend/scalar.h"

namespace sampan::cpu {
namespace {

Real element(Operand operand, Index row, Index column, Index width) {
  switch (operand.broadcast) {
    case Broadcast::kFull:
      return operand.data[(row * width) + column];
    case Broadcast::kPerColumn:
      return operand.data[column];
    case Broadcast::kPerRow:
      return operand.data[row];
    case Broadcast::kScalar:
      break;
  }
  return *operand.data;
}

void run_program(const ElementwiseProgram& program, std::span<const Operand> inputs,
                 std::span<Real* const> outputs, Index rows, Index width) {
  std::array<Real, ElementwiseProgram::kMaxRegisters> registers{};
  const auto read = [&](int number) { return number < 0 ? 0 : registers[number]; };
  for (Index r = 0; r < rows; ++r) {
    for (Index j = 0; j < width; ++j) {
      int defined = 0;
      for (const Operand input : inputs) registers[defined++] = element(input, r, j, width);
      for (const Instruction& step : program.code) {
        registers[defined++] = scalar::execute(step, read(step.a), read(step.b), read(step.c));
      }
      for (std::size_t k = 0; k < outputs.size(); ++k) {
        outputs[k][(r * width) + j] = registers[program.outputs[k]];
      }
    }
  }
}

Real largest_magnitude(const Real* items, Index count) {
  Real largest = 0;
  for (Index i = 0; i < count; ++i) {
    if (std::isnan(items[i])) return std::numeric_limits<Real>::infinity();
    largest = std::max(largest, std::abs(items[i]));
  }
  return largest;
}

}  // namespace

template <>
const ElementwiseKernels* reference_kernels() {
  static constexpr ElementwiseKernels kKernels{run_program, largest_magnitude};
  return &kKernels;
}

}  // namespace sampan::cpu

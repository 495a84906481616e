#include <algorithm>
#include <array>
#include <limits>

#include "sampan/backend/cpu/tables.h"
#include "sampan/backend/scalar.h"

namespace sampan::cpu {
namespace {

Real element(Operand operand, Index row, Index column, Index width) {
  switch (operand.spread) {
    case Spread::kFull:
      return operand.data[(row * width) + column];
    case Spread::kPerColumn:
      return operand.data[column];
    case Spread::kPerRow:
      return operand.data[row];
    case Spread::kScalar:
      break;
  }
  return *operand.data;
}

void map(const Expression& expression, std::span<const Operand> inputs,
         std::span<Real* const> outputs, Index rows, Index width) {
  std::array<Real, Expression::kMaxRegisters> registers{};
  const auto read = [&](int number) { return number < 0 ? 0 : registers[number]; };
  for (Index r = 0; r < rows; ++r) {
    for (Index j = 0; j < width; ++j) {
      int defined = 0;
      for (const Operand input : inputs) registers[defined++] = element(input, r, j, width);
      for (const Instruction& step : expression.code) {
        registers[defined++] = scalar::execute(step, read(step.a), read(step.b), read(step.c));
      }
      for (std::size_t k = 0; k < outputs.size(); ++k) {
        outputs[k][(r * width) + j] = registers[expression.outputs[k]];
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
const MapKernels* plain_kernels() {
  static constexpr MapKernels kKernels{map, largest_magnitude};
  return &kKernels;
}

}  // namespace sampan::cpu

#include "sampan/backend/elementwise.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "sampan/backend/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sampan/backend/cpu/simd/elementwise.cc"
#include <hwy/foreach_target.h>

#include "sampan/backend/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

constexpr Index kTileItems = 1024 / sizeof(Real);

// One instruction's operands and result, over one tile.
struct TileOperands {
  const Real* a = nullptr;
  const Real* b = nullptr;
  const Real* c = nullptr;
  Real* out = nullptr;
  Index size = 0;
};

template <Opcode kOpcode, Activation kActivation>
HWY_INLINE Vector compute(const TileOperands& step, Real alpha, Real beta, Index j, Index count) {
  using enum Opcode;
  if constexpr (kOpcode == kFill) return splat(alpha);
  const Vector a = load(step.a + j, count);
  if constexpr (kOpcode == kCopy) return a;
  if constexpr (kOpcode == kAffine) return hn::MulAdd(splat(alpha), a, splat(beta));
  if constexpr (kOpcode == kClamp) return clamp(a, alpha, beta);
  if constexpr (kOpcode == kWithin) return indicator(hn::And(splat(alpha) <= a, a <= splat(beta)));
  if constexpr (kOpcode == kActivate) return activate<kActivation>(a);
  const Vector b = load(step.b + j, count);
  if constexpr (kOpcode == kAdd) return a + b;
  if constexpr (kOpcode == kSubtract) return a - b;
  if constexpr (kOpcode == kMultiply) return a * b;
  if constexpr (kOpcode == kDivide) return a / b;
  if constexpr (kOpcode == kDivideOrZero) return hn::IfThenZeroElse(b == zeros(), a / b);
  if constexpr (kOpcode == kLess) return indicator(a < b);
  if constexpr (kOpcode == kEqual) return indicator(a == b);
  if constexpr (kOpcode == kMaximum) return hn::IfThenElse(hn::Or(a > b, hn::IsNaN(a)), a, b);
  if constexpr (kOpcode == kActivationGradient) return a * derivative<kActivation>(b);
  return hn::IfThenElse(a == zeros(), load(step.c + j, count), b);
}

template <Opcode kOpcode, Activation kActivation = Activation::kLinear>
void run(const Instruction& instruction, const TileOperands& operands) {
  // Copies, which the stores cannot alias.
  const TileOperands step = operands;
  const Real alpha = instruction.alpha;
  const Real beta = instruction.beta;
  for_each_vector(step.size, [&](Index j, Index count) SAMPAN_INLINE_LAMBDA {
    store(compute<kOpcode, kActivation>(step, alpha, beta, j, count), step.out + j, count);
  });
}

// exp(b * log(a)) would lose digits and the special cases.
void run_power(const Instruction& /*instruction*/, const TileOperands& step) {
  for (Index j = 0; j < step.size; ++j) step.out[j] = std::pow(step.a[j], step.b[j]);
}

using Runner = void (*)(const Instruction&, const TileOperands&);

template <Opcode kOpcode, int... kNumbers>
constexpr auto for_activations(std::integer_sequence<int, kNumbers...> /*all*/) {
  return std::array<Runner, sizeof...(kNumbers)>{
      run<kOpcode, static_cast<Activation>(kNumbers)>...};
}

template <int... kNumbers>
constexpr auto for_opcodes(std::integer_sequence<int, kNumbers...> /*all*/) {
  return std::array<Runner, sizeof...(kNumbers)>{run<static_cast<Opcode>(kNumbers)>...};
}

Runner runner_for(const Instruction& instruction) {
  using enum Opcode;
  using Activations = std::make_integer_sequence<int, kActivations.size()>;
  static constexpr auto kForward = for_activations<kActivate>(Activations());
  static constexpr auto kBackward = for_activations<kActivationGradient>(Activations());
  static constexpr auto kOthers =
      for_opcodes(std::make_integer_sequence<int, static_cast<int>(kActivate)>());
  const auto activation = static_cast<int>(instruction.activation);
  if (instruction.opcode == kActivate) return kForward[activation];
  if (instruction.opcode == kActivationGradient) return kBackward[activation];
  return instruction.opcode == kPower ? run_power : kOthers[static_cast<int>(instruction.opcode)];
}

// May write up to a vector too much.
HWY_INLINE void fill(Real item, Index size, Real* out) {
  for (Index j = 0; j < size; j += kLanes) store(splat(item), out + j);
}

// Several whole rows, or a part of one.
struct Area {
  Index row = 0;
  Index rows = 0;
  Index column = 0;
  Index columns = 0;
};

// An input's items over `area`: in place, or repeated in `scratch`. No area is larger than the
// first, so what is the same for all is repeated only then.
HWY_INLINE const Real* input_tile(Operand input, Area area, Index width, Real* scratch) {
  const bool first = area.row == 0 && area.column == 0;
  switch (input.broadcast) {
    case Broadcast::kFull:
      return input.data + (area.row * width) + area.column;
    case Broadcast::kPerColumn:
      if (area.rows == 1) return input.data + area.column;
      for (Index r = 0; first && r < area.rows; ++r)
        std::copy_n(input.data, width, scratch + (r * width));
      break;
    case Broadcast::kPerRow:
      if (width == 1) return input.data + area.row;
      for (Index r = 0; area.column == 0 && r < area.rows; ++r)
        fill(input.data[area.row + r], area.columns, scratch + (r * width));
      break;
    case Broadcast::kScalar:
      if (first) fill(*input.data, area.rows * area.columns, scratch);
      break;
  }
  return scratch;
}

void run_program(const ElementwiseProgram& program, std::span<const Operand> inputs,
                 std::span<Real* const> outputs, Index rows, Index width) {
  constexpr int kRegisters = ElementwiseProgram::kMaxRegisters;
  if (rows == 0 || width == 0) return;
  bool rows_matter = false;
  for (const Operand input : inputs)
    rows_matter |=
        input.broadcast == Broadcast::kPerColumn || input.broadcast == Broadcast::kPerRow;
  if (!rows_matter) width *= std::exchange(rows, 1);

  const int defined = program.inputs + static_cast<int>(program.code.size());
  std::array<Runner, kRegisters> runners;
  std::array<Real*, kRegisters> destinations;
  for (int number = program.inputs; number < defined; ++number) {
    runners[number] = runner_for(program.code[number - program.inputs]);
    destinations[number] = nullptr;
  }
  for (std::size_t k = 0; k < outputs.size(); ++k) destinations[program.outputs[k]] = outputs[k];

  alignas(64) Real scratch[kRegisters][kTileItems + kLineItems];
  std::array<const Real*, kRegisters> registers;
  const auto read = [&](int number) { return number < 0 ? nullptr : registers[number]; };
  const Index tile_rows = width < kTileItems ? kTileItems / width : 1;
  for (Index row = 0; row < rows; row += tile_rows) {
    for (Index column = 0; column < width; column += kTileItems) {
      const Area area{row, std::min(tile_rows, rows - row), column,
                      std::min(kTileItems, width - column)};
      int number = 0;
      for (; number < program.inputs; ++number)
        registers[number] = input_tile(inputs[number], area, width, scratch[number]);
      for (const Instruction& instruction : program.code) {
        Real* out = destinations[number] == nullptr ? scratch[number]
                                                    : destinations[number] + (row * width) + column;
        runners[number](instruction, {read(instruction.a), read(instruction.b), read(instruction.c),
                                      out, area.rows * area.columns});
        registers[number++] = out;
      }
    }
  }
}

Real largest_magnitude(const Real* items, Index size) {
  return max_of_lanes(fold<4>(
      {0, size}, zeros(),
      [=](Vector largest, Index j, Index count) SAMPAN_INLINE_LAMBDA {
        return hn::Max(largest, infinite_if_nan(hn::Abs(load(items + j, count))));
      },
      [](Vector a, Vector b) SAMPAN_INLINE_LAMBDA { return hn::Max(a, b); }));
}

constexpr ElementwiseKernels kKernels{run_program, largest_magnitude};

}  // namespace
}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
SAMPAN_EXPORT_KERNELS(ElementwiseKernels)
#endif

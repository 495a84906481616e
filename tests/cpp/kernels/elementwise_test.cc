#include "sampan/backend/elementwise.h"

#include <doctest/doctest.h>

#include <array>
#include <cmath>
#include <utility>

#include "compare.h"
#include "sampan/backend/scalar.h"
#include "sampan/base/error.h"

namespace sampan::test {
namespace {

using Limits = std::numeric_limits<Real>;

// Runs one instruction on three full inputs.
void run(const CpuBackend& backend, const Instruction& instruction, std::array<const Real*, 3> in,
         Index size, Real* out) {
  const std::array<Operand, 3> inputs{{{in[0]}, {in[1]}, {in[2]}}};
  backend.elementwise->run({3, {instruction}, {3}}, inputs, {&out, 1}, 1, size);
}

// Both signs of every magnitude, denormals included, and a dense stretch of ordinary ones.
constexpr Index kSweep = 12001;

Real* sweep(Arena& arena) {
  constexpr Index kQuarter = kSweep / 4;
  Real* x = arena.wild(kSweep, -12, 12);
  const Real* exponents =
      arena.random(kQuarter, Limits::min_exponent - Limits::digits, Limits::max_exponent);
  for (Index i = 0; i < kQuarter; ++i) {
    x[i] = std::exp2(exponents[i]) * (i % 2 == 0 ? 1 : -1);
    x[kQuarter + i] = exponents[i];
  }
  return x;
}

// The far negative tail of these is as good as 0 beside their other values, and is held to that.
bool is_gated(Activation activation) {
  return activation == Activation::kGelu || activation == Activation::kGeluTanh ||
         activation == Activation::kSilu;
}

TEST_CASE("every activation is within a few units in the last place") {
  for (int number = 0; number < std::ssize(kActivations); ++number) {
    const Instruction instruction{
        .opcode = Opcode::kActivate, .a = 0, .activation = static_cast<Activation>(number)};
    const double absolute = is_gated(instruction.activation) ? 2 : 4 * Limits::min();
    compare_with_reference(text("activation ", number), {8, absolute},
                           [&](const CpuBackend& backend, Arena& arena) {
                             const Real* x = sweep(arena);
                             run(backend, instruction, {x, x, x}, kSweep, arena.random(kSweep));
                           });
  }
}

TEST_CASE("every derivative agrees with the reference") {
  for (int number = 0; number < std::ssize(kActivations); ++number) {
    const auto activation = static_cast<Activation>(number);
    CHECK(info_of(activation).activation == activation);
    compare_with_reference(
        text("activation ", number), {8, 2}, [&](const CpuBackend& backend, Arena& arena) {
          Real* v = sweep(arena);
          if (!derivative_needs_argument(activation)) {
            for (Index i = 0; i < kSweep; ++i) v[i] = scalar::activate(activation, v[i]);
          }
          const Instruction instruction{
              .opcode = Opcode::kActivationGradient, .a = 0, .b = 1, .activation = activation};
          run(backend, instruction, {arena.random(kSweep), v, v}, kSweep, arena.random(kSweep));
        });
  }
}

TEST_CASE("saturated activations reach their limits exactly") {
  const std::vector<Real> x{-kInfinity, -1e30, 0, 1e30, kInfinity};
  for (const CpuBackend* backend : cpu_backends()) {
    std::vector<Real> y(x.size());
    const auto activate = [&](Activation activation) {
      run(*backend, {.opcode = Opcode::kActivate, .a = 0, .activation = activation},
          {x.data(), x.data(), x.data()}, 5, y.data());
      return y;
    };
    CHECK(activate(Activation::kTanh) == std::vector<Real>{-1, -1, 0, 1, 1});
    CHECK(activate(Activation::kExp) == std::vector<Real>{0, 0, 1, kInfinity, kInfinity});
    CHECK(activate(Activation::kClampedSigmoid)[2] == 0.5);
    for (const Activation gated : {Activation::kGelu, Activation::kGeluTanh, Activation::kSilu})
      CHECK(activate(gated) == std::vector<Real>{0, 0, 0, 1e30, kInfinity});
  }
}

TEST_CASE("gated activations have their known values") {
  const std::vector<Real> x{-2, 1e-20, 1};
  const std::vector<std::pair<Activation, std::vector<double>>> known{
      {Activation::kGelu, {-0.04550026, 5e-21, 0.84134475}},
      {Activation::kGeluTanh, {-0.04540231, 5e-21, 0.84119199}},
      {Activation::kSilu, {-0.23840584, 5e-21, 0.73105858}}};
  for (const CpuBackend* backend : cpu_backends()) {
    for (const auto& [activation, expected] : known) {
      std::vector<Real> y(x.size());
      run(*backend, {.opcode = Opcode::kActivate, .a = 0, .activation = activation},
          {x.data(), x.data(), x.data()}, 3, y.data());
      for (std::size_t i = 0; i < y.size(); ++i) CHECK(std::abs((y[i] / expected[i]) - 1) < 1e-5);
    }
  }
}

TEST_CASE("every opcode agrees with the reference") {
  constexpr Index kSize = 2003;
  for (int number = 0; number < static_cast<int>(Opcode::kActivate); ++number) {
    const Instruction instruction{
        .opcode = static_cast<Opcode>(number), .a = 0, .b = 1, .c = 2, .alpha = -0.5, .beta = 0.25};
    compare_with_reference(
        text("opcode ", number), {1, 1}, [&](const CpuBackend& backend, Arena& arena) {
          run(backend, instruction, {arena.wild(kSize), arena.wild(kSize), arena.wild(kSize)},
              kSize, arena.random(kSize));
        });
  }
}

// tanh(full * second + third) and the sum inside it, which overwrites `full`.
void run_chain(const CpuBackend& backend, Arena& arena, Broadcast second, Broadcast third,
               Index width, const std::vector<Range>& parts) {
  const Index rows = parts.back().end;
  const auto items_before = [&](Broadcast broadcast, Index row) {
    return broadcast == Broadcast::kFull ? row * width : broadcast == Broadcast::kPerRow ? row : 0;
  };
  const auto make = [&](Broadcast broadcast) {
    return arena.random(broadcast == Broadcast::kScalar      ? 1
                        : broadcast == Broadcast::kPerColumn ? width
                                                             : items_before(broadcast, rows));
  };
  const ElementwiseProgram program{
      3,
      {{.opcode = Opcode::kMultiply, .a = 0, .b = 1},
       {.opcode = Opcode::kAdd, .a = 3, .b = 2},
       {.opcode = Opcode::kActivate, .a = 4, .activation = Activation::kTanh}},
      {5, 4}};
  const std::array<Real*, 4> arrays{make(Broadcast::kFull), make(second), make(third),
                                    make(Broadcast::kFull)};
  for (const Range part : parts) {
    const std::array<Real*, 2> outputs{arrays[3] + (part.begin * width),
                                       arrays[0] + (part.begin * width)};
    const std::array<Operand, 3> inputs{{{outputs[1]},
                                         {arrays[1] + items_before(second, part.begin), second},
                                         {arrays[2] + items_before(third, part.begin), third}}};
    backend.elementwise->run(program, inputs, outputs, part.size(), width);
  }
}

TEST_CASE("map spreads its inputs at every width") {
  for (const Index width : kWidths) {
    for (const Index rows : {Index{0}, Index{1}, 3 + (700 / (width + 1))}) {
      for (int pair = 0; pair < 16; ++pair) {
        compare_with_reference(text(rows, " x ", width, " spreads ", pair), {8, 0},
                               [&](const CpuBackend& backend, Arena& arena) {
                                 run_chain(backend, arena, static_cast<Broadcast>(pair / 4),
                                           static_cast<Broadcast>(pair % 4), width, {{0, rows}});
                               });
      }
    }
  }
}

TEST_CASE("no split of rows changes the bits of a map") {
  for (const Index width : kWidths) {
    check_splits(text("width ", width), 30,
                 [&](const CpuBackend& backend, Arena& arena, const std::vector<Range>& parts) {
                   run_chain(backend, arena, Broadcast::kPerRow, Broadcast::kPerColumn, width,
                             parts);
                   run_chain(backend, arena, Broadcast::kScalar, Broadcast::kFull, width, parts);
                 });
  }
}

TEST_CASE("map can use every register") {
  ElementwiseProgram program{.outputs = {ElementwiseProgram::kMaxRegisters - 1}};
  program.code.push_back({.opcode = Opcode::kFill, .alpha = 1});
  for (int number = 1; number < ElementwiseProgram::kMaxRegisters; ++number)
    program.code.push_back({.opcode = Opcode::kAdd, .a = number - 1, .b = 0});
  for (const CpuBackend* backend : cpu_backends()) {
    std::vector<Real> out(777);
    backend->elementwise->run(program, {}, std::array{out.data()}, 7, 111);
    CHECK(out == std::vector<Real>(777, ElementwiseProgram::kMaxRegisters));
  }
}

TEST_CASE("largest_magnitude finds an item or a NaN anywhere") {
  for (const CpuBackend* backend : cpu_backends()) {
    CHECK(backend->elementwise->largest_magnitude(nullptr, 0) == 0);
    for (const Index size : {1, 9, 150}) {
      for (Index at = 0; at < size; ++at) {
        for (const Real item : {Real{-3}, kNaN, -kInfinity}) {
          std::vector<Real> items(size, 2);
          items[at] = item;
          CHECK(backend->elementwise->largest_magnitude(items.data(), size) ==
                (item == -3 ? 3 : kInfinity));
        }
      }
    }
  }
}

}  // namespace
}  // namespace sampan::test

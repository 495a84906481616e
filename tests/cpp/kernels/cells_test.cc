#include "sampan/backend/cells.h"

#include <doctest/doctest.h>

#include <array>

#include "compare.h"
#include "sampan/base/error.h"

namespace sampan::test {
namespace {

constexpr Index kCellRows = 7;
constexpr Tolerance kTolerance{16, 32};
constexpr std::array kActivations{Activation::kTanh, Activation::kClampedSigmoid, Activation::kRelu,
                                  Activation::kLinear};

// The variants give each role every activation. Odd ones work in place, without optional arrays.
struct Variant {
  Index size = 0;
  int number = 0;

  Activation activation(int role) const { return kActivations[(number + role) % 4]; }
  bool bare() const { return number % 2 == 1; }
  Real* optional(Arena& arena, Index items) const { return bare() ? nullptr : arena.random(items); }
  Real* output(Arena& arena, Real* input, Index items) const {
    return bare() ? input : arena.random(items);
  }

  LstmCell lstm(Arena& arena) const {
    return {size,
            activation(0),
            activation(1),
            activation(4),
            optional(arena, 4 * size),
            optional(arena, 3 * size)};
  }
  GruCell gru(Arena& arena) const {
    return {size, activation(0), activation(1), optional(arena, 3 * size)};
  }
};

void compare_variants(FunctionRef<void(const CellKernels&, Arena&, Variant, Index)> run) {
  for (const Index size : kWidths) {
    for (int number = 0; number < 4; ++number) {
      compare_with_reference(text("size ", size, " variant ", number), kTolerance,
                             [&](const CpuBackend& backend, Arena& arena) {
                               run(*backend.cells, arena, {size, number}, kCellRows * size);
                             });
    }
  }
}

TEST_CASE("lstm agrees with the reference") {
  compare_variants([](const CellKernels& kernels, Arena& arena, Variant variant, Index n) {
    Real* z = arena.random(4 * n);
    kernels.lstm(variant.lstm(arena), kCellRows, z, arena.random(n),
                 variant.output(arena, z, 4 * n), arena.random(n), arena.random(n));
  });
}

TEST_CASE("lstm_gradient agrees with the reference") {
  compare_variants([](const CellKernels& kernels, Arena& arena, Variant variant, Index n) {
    Real* gates = arena.random(4 * n);
    const Real* dh = variant.number == 1 ? nullptr : arena.random(n);
    const Real* dc = variant.number == 3 ? nullptr : arena.random(n);
    kernels.lstm_gradient(variant.lstm(arena), kCellRows, gates, arena.random(n), arena.random(n),
                          dh, dc, variant.output(arena, gates, 4 * n), arena.random(n));
  });
}

TEST_CASE("lstm_bias_gradient agrees with the reference") {
  compare_variants([](const CellKernels& kernels, Arena& arena, Variant variant, Index n) {
    kernels.lstm_bias_gradient(
        variant.size, variant.number == 2 ? 0 : kCellRows, arena.random(4 * n), arena.random(n),
        arena.random(n), variant.optional(arena, 4 * variant.size), arena.random(3 * variant.size));
  });
}

TEST_CASE("the parts of a GRU step agree with the reference") {
  compare_variants([](const CellKernels& kernels, Arena& arena, Variant variant, Index n) {
    const GruCell cell = variant.gru(arena);
    Real* gates = arena.random(3 * n);
    const Real* h_before = arena.random(n);
    kernels.gru_gates(cell, kCellRows, gates, h_before, arena.random(n));
    kernels.gru_output(cell, kCellRows, gates, h_before, arena.random(n));
    Real* dz = variant.output(arena, gates, 3 * n);
    Real* dh_before = arena.random(n);
    kernels.gru_output_gradient(cell, kCellRows, gates, h_before, arena.random(n), dz, dh_before);
    kernels.gru_gates_gradient(cell, kCellRows, gates, h_before, arena.random(n), dz, dh_before);
  });
}

TEST_CASE("cells saturate on huge inputs and pass NaN on") {
  constexpr Index kSize = 67;
  constexpr Index kItems = kCellRows * kSize;
  compare_with_reference("wild", kTolerance, [&](const CpuBackend& backend, Arena& arena) {
    backend.cells->lstm({.size = kSize}, kCellRows, arena.wild(4 * kItems), arena.random(kItems),
                        arena.random(4 * kItems), arena.random(kItems), arena.random(kItems));
    Real* gates = arena.wild(3 * kItems);
    backend.cells->gru_gates({.size = kSize}, kCellRows, gates, arena.random(kItems),
                             arena.random(kItems));
    backend.cells->gru_output({.size = kSize}, kCellRows, gates, arena.random(kItems),
                              arena.random(kItems));
  });
}

TEST_CASE("no split of rows changes the bits of an LSTM step") {
  constexpr Index kSize = 23;
  check_splits("lstm", kCellRows,
               [](const CpuBackend& backend, Arena& arena, const std::vector<Range>& parts) {
                 const LstmCell cell = Variant{kSize, 0}.lstm(arena);
                 Real* z = arena.random(4 * kCellRows * kSize);
                 const Real* c_before = arena.random(kCellRows * kSize);
                 Real* c = arena.random(kCellRows * kSize);
                 Real* h = arena.random(kCellRows * kSize);
                 for (const Range rows : parts) {
                   const Index at = rows.begin * kSize;
                   backend.cells->lstm(cell, rows.size(), z + (4 * at), c_before + at, z + (4 * at),
                                       c + at, h + at);
                 }
               });
}

}  // namespace
}  // namespace sampan::test

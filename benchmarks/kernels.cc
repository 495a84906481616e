// Times the CPU kernels on one thread. SAMPAN_ISA picks the back end, and an argument keeps only
// the cases whose names contain it.

#include <algorithm>
#include <array>
#include <cstdio>
#include <ctime>
#include <string>

#include "sampan/backend/cells.h"
#include "sampan/backend/cpu/backends.h"
#include "sampan/backend/rows.h"
#include "sampan/base/error.h"
#include "sampan/base/thread_pool.h"

namespace sampan {
namespace {

std::string_view wanted_cases;

double thread_seconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + (1e-9 * static_cast<double>(now.tv_nsec));
}

// Prints the best of many short runs. One call of `run` does `work` units.
void measure(const std::string& name, Index work, const char* unit, FunctionRef<void()> run) {
  if (name.find(wanted_cases) == std::string::npos) return;
  const double end = thread_seconds() + 0.15;
  double best = 1e9;
  for (int round = 0, calls = 1; round < 4 || thread_seconds() < end; ++round) {
    const double start = thread_seconds();
    for (int call = 0; call < calls; ++call) run();
    const double seconds = thread_seconds() - start;
    best = std::min(best, seconds / calls);
    if (seconds < 5e-4) calls *= 2;
  }
  std::printf("%-44s %10.2f us %8.2f G%s/s\n", name.c_str(), best * 1e6,
              static_cast<double>(work) / best * 1e-9, unit);
}

Array<Real> noise(Index size) {
  Array<Real> items(size);
  for (Index i = 0; i < size; ++i) items[i] = static_cast<Real>(RandomKey().uniform(i) - 0.5);
  return items;
}

struct Shape {
  Index rows = 0;
  Index inner = 0;
  Index columns = 0;

  std::string name() const { return text(rows, " x ", inner, " x ", columns); }
  Index operations() const { return 2 * rows * inner * columns; }
};

void time_multiply(const cpu::MatmulMicrokernels& kernels, Shape shape) {
  const Array<Real> a = noise(shape.rows * shape.inner);
  const Array<Real> packed = noise(kernels.packed_size(shape.inner, shape.columns));
  const Array<Real> out(shape.rows * shape.columns);
  Matmul matmul{.rows = shape.rows,
                .inner = shape.inner,
                .columns = shape.columns,
                .a = {a.data(), shape.inner},
                .packed = packed.data(),
                .out = {out.data(), shape.columns}};
  measure("multiply " + shape.name(), shape.operations(), "FLOP", [&] {
    matmul.backwards = !matmul.backwards;
    kernels.multiply(matmul, kernels.panels(shape.columns));
  });
}

void time_multiply_transposed(const cpu::MatmulMicrokernels& kernels, Shape shape) {
  const Array<Real> a = noise(shape.inner * shape.rows);
  const Array<Real> b = noise(shape.inner * shape.columns);
  const Array<Real> out(shape.rows * shape.columns);
  measure("multiply_transposed " + shape.name(), shape.operations(), "FLOP", [&] {
    kernels.multiply_transposed({.rows = shape.rows,
                                 .columns = shape.columns,
                                 .inner = shape.inner,
                                 .a = {a.data(), shape.rows},
                                 .b = {b.data(), shape.columns},
                                 .out = {out.data(), shape.columns}});
  });
}

void time_matrices(const cpu::MatmulMicrokernels& kernels) {
  for (const Index rows : {1, 2, 3, 4, 8, 16, 32, 64, 10000}) {
    time_multiply(kernels, {rows, 256, 1024});
    time_multiply(kernels, {rows, 1024, 256});
  }
  for (const Shape shape : {Shape{32, 128, 512},
                            {6400, 128, 1024},
                            {6400, 1024, 128},
                            {1000, 256, 2},
                            {1000, 256, 23},
                            {64, 256, 10000},
                            {1000, 256, 10000},
                            {1000, 10000, 256}})
    time_multiply(kernels, shape);
  for (const Shape shape : {Shape{256, 10000, 1024},
                            {128, 10000, 1024},
                            {256, 1000, 1024},
                            {256, 32, 1024},
                            {256, 1000, 10000},
                            {1024, 1000, 1024},
                            {256, 1000, 23}})
    time_multiply_transposed(kernels, shape);
  const Array<Real> weights = noise(256 * 1024);
  const Array<Real> packed(weights.size());
  for (const bool transposed : {false, true}) {
    measure(transposed ? "pack transposed" : "pack", weights.size(), "item", [&] {
      kernels.pack({weights.data(), transposed ? 256 : 1024}, transposed, 256, 1024,
                   {0, 1024 / kernels.panel_width}, packed.data());
    });
  }
}

void time_cells(const CellKernels& kernels) {
  constexpr Index kRows = 16;
  constexpr Index kSize = 256;
  constexpr Index kItems = kRows * kSize;
  const Array<Real> bias = noise(7 * kSize);
  const Array<Real> z = noise(4 * kItems);
  const Array<Real> before = noise(kItems);
  const Array<Real> gates = noise(4 * kItems);
  const Array<Real> c = noise(kItems);
  const Array<Real> h = noise(kItems);
  const LstmCell cell{.size = kSize, .gate_bias = bias.data(), .peepholes = &bias[4 * kSize]};
  measure("lstm 16 x 256", kItems, "cell", [&] {
    kernels.lstm(cell, kRows, z.data(), before.data(), gates.data(), c.data(), h.data());
  });
  measure("lstm_gradient 16 x 256", kItems, "cell", [&] {
    kernels.lstm_gradient(cell, kRows, z.data(), before.data(), c.data(), before.data(), c.data(),
                          gates.data(), h.data());
  });
  measure("lstm_bias_gradient 16 x 256", kItems, "cell", [&] {
    kernels.lstm_bias_gradient(kSize, kRows, z.data(), before.data(), c.data(), gates.data(),
                               h.data());
  });
  measure("gru 16 x 256", kItems, "cell", [&] {
    kernels.gru_gates({.size = kSize}, kRows, gates.data(), before.data(), c.data());
    kernels.gru_output({.size = kSize}, kRows, gates.data(), before.data(), h.data());
  });
}

void time_rows(const cpu::CpuBackend& backend, Index width) {
  const Index rows = 32768 / width;
  const Index size = rows * width;
  const Array<Real> x = noise(size);
  const Array<Real> y = noise(size);
  const Array<Real> out = noise(size);
  const auto time = [&](const char* name, FunctionRef<void()> run) {
    measure(text(name, " ", rows, " x ", width), size, "item", run);
  };
  const ElementwiseProgram program{
      3,
      {{.opcode = Opcode::kAdd, .a = 0, .b = 1},
       {.opcode = Opcode::kActivate, .a = 3, .activation = Activation::kTanh},
       {.opcode = Opcode::kMultiply, .a = 4, .b = 2}},
      {5}};
  const std::array<Operand, 3> inputs{
      {{x.data()}, {y.data(), Broadcast::kPerColumn}, {y.data(), Broadcast::kPerRow}}};
  time("map tanh(x + column) * row",
       [&] { backend.elementwise->run(program, inputs, std::array{out.data()}, rows, width); });
  time("softmax",
       [&] { backend.rows->softmax(x.data(), rows, width, kClassicSoftmaxFloor, out.data()); });
  time("column_sums",
       [&] { backend.rows->column_sums({x.data(), width}, rows, width, out.data()); });
  time("additive_scores", [&] {
    backend.micro.attention->additive_scores(x.data(), y.data(), y.data(), rows, width, out.data());
  });
}

}  // namespace
}  // namespace sampan

int main(int count, char** arguments) try {
  using namespace sampan;
  if (count > 1) wanted_cases = arguments[1];
  const auto& backend = static_cast<const cpu::CpuBackend&>(cpu_backend());
  const FlushDenormals flush;
  std::printf("back end: %s\n", std::string(backend.name).c_str());
  time_matrices(*backend.micro.matmul);
  time_cells(*backend.cells);
  for (const Index width : {2, 23, 256, 8000}) time_rows(backend, width);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

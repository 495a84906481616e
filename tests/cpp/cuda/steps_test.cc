// The steps of scans as one launch, against the same calls on the CPU.

#include "rig.h"
#include "sampan/backend/attention.h"
#include "sampan/backend/cells.h"

namespace sampan::test {
namespace {

// The samples of each step. They fall as in a forward pass, and then rise as in a backward one.
std::vector<Index> step_sizes(Index samples) {
  return {samples, samples, (samples + 1) / 2, 1, (samples + 2) / 3, samples};
}

void multiply(Side& side, Matmul matmul) {
  const Array<Real> packed = side.backend().matmul->pack(matmul.weights, nullptr);
  matmul.packed = packed.data();
  matmul.inner = matmul.weights.inner;
  matmul.columns = matmul.weights.columns;
  side.backend().matmul->multiply_serial(matmul);
}

void run_lstm(Side& side, Index samples, Index n, bool transposed) {
  const std::vector<Index> sizes = step_sizes(samples);
  const auto buffer = [&](Index width) { return side.random(std::ssize(sizes) * samples * width); };
  const double bound = 1 / std::sqrt(static_cast<double>(n));
  const WeightView weights{side.random(4 * n * n, -bound, bound), n, 4 * n, transposed};
  const LstmCell cell{.size = n, .gate_bias = side.random(4 * n), .peepholes = side.random(3 * n)};
  Real* const z = buffer(4 * n);
  Real* const h = buffer(n);
  Real* const c = buffer(n);
  Real* const h_before = buffer(n);
  Real* const c_before = buffer(n);
  side.join(Joining::kSamples);
  Index at = 0, before = 0;
  for (const Index rows : sizes) {
    const Index kept = std::min(before, rows);
    side.backend().rows->copy_and_pad(h + ((at - before) * n), kept, rows, n, h_before + (at * n));
    side.backend().rows->copy_and_pad(c + ((at - before) * n), kept, rows, n, c_before + (at * n));
    Real* const gates = z + (at * 4 * n);
    multiply(side, {.rows = rows,
                    .a = {h_before + (at * n), n},
                    .weights = weights,
                    .addend = {gates, 4 * n},
                    .out = {gates, 4 * n}});
    side.backend().cells->lstm(cell, rows, gates, c_before + (at * n), gates, c + (at * n),
                               h + (at * n));
    at += rows;
    before = rows;
  }
}

TEST_CASE("an LSTM whose weights fit one block, or need a team") {
  for (const auto& [samples, size] : {std::pair{1, 1}, {5, 7}, {700, 9}, {3, 131}, {150, 150}}) {
    for (const bool transposed : {false, true}) {
      compare_sides(text(samples, " samples of ", size, transposed ? ", transposed" : ""),
                    [&](Side& side) { run_lstm(side, samples, size, transposed); });
    }
  }
}

TEST_CASE("matmuls that are too large for a launch of steps go to cuBLAS in their turn") {
  constexpr Index kInner = 2100, kColumns = 2000;
  compare_sides("large", [](Side& side) {
    const ElementwiseProgram squashed{
        1, {{.opcode = Opcode::kActivate, .a = 0, .activation = Activation::kTanh}}, {1}};
    const WeightView weights{side.random(kInner * kColumns, -0.02, 0.02), kInner, kColumns};
    const Real* const x = side.random(2 * kInner);
    Real* const a = side.random(2 * kInner);
    Real* const y = side.random(2 * kColumns);
    const Real* const bias = side.random(kColumns);
    side.join(Joining::kSamples);
    side.backend().rows->copy_and_pad(x, 1, 2, kInner, a);
    multiply(side, {.rows = 2,
                    .a = {a, kInner},
                    .weights = weights,
                    .addend = {x, kInner},
                    .bias = bias,
                    .out = {y, kColumns},
                    .epilogue = &squashed});
  });
}

TEST_CASE("more commands, programs and weights than one launch holds") {
  constexpr Index kRows = 2, kWidth = 3;
  compare_sides("long", [](Side& side) {
    const Real* const weights = side.random(40 * kWidth * kWidth, -0.3, 0.3);
    const Real* const per_row = side.random(kRows);
    Real* const x = side.random(kRows * kWidth);
    Real* const y = side.random(kRows * kWidth);
    side.join(Joining::kSamples);
    for (int step = 0; step < 1200; ++step) {
      const int which = step < 20 ? step : 0;
      const auto shift = static_cast<Real>(step > 1180 ? step % 20 : 1);
      const ElementwiseProgram program{
          2,
          {{Opcode::kAdd, 0, 1}, {.opcode = Opcode::kAffine, .a = 2, .alpha = 1, .beta = shift}},
          {3}};
      multiply(side, {.rows = kRows,
                      .a = {x, kWidth},
                      .weights = {weights + (which * kWidth * kWidth), kWidth, kWidth},
                      .out = {y, kWidth},
                      .relu = step % 2 == 0});
      side.backend().elementwise->run(program,
                                      std::vector<Operand>{{y}, {per_row, Broadcast::kPerRow}},
                                      {&x, 1}, kRows, kWidth);
    }
  });
}

TEST_CASE("attention and a GRU, forward and backward, in a team") {
  constexpr Index kSamples = 4, kSize = 150, kSourceRows = 100, kScores = 96;
  compare_sides("decoder", [](Side& side) {
    const Backend& backend = side.backend();
    const auto state = [&] { return side.random(kSamples * kSize); };
    const WeightView weights{side.random(3 * kSize * kSize, -0.1, 0.1), kSize, 3 * kSize};
    const GruCell cell{.size = kSize, .bias = side.random(3 * kSize)};
    Real* const h = state();
    Real* const context = state();
    Real* const reset = state();
    Real* const dh = state();
    Real* const gates = side.random(kSamples * 3 * kSize);
    Real* const scores = side.random(kScores);
    Real* const d_scores = side.random(kScores);
    Attention attention{.queries = side.segments(0, {3, 90, 0, 3}),
                        .first_rows = side.ids({1, 6, 4, 1}),
                        .width = kSize,
                        .source = side.random(kSourceRows * kSize),
                        .vectors = h,
                        .v = side.random(kSize, -0.1, 0.1)};
    side.join(Joining::kSamples);
    for (int step = 0; step < 3; ++step) {
      attention.weights = scores;
      backend.attention->scores(attention, scores);
      backend.rows->segment_softmax(attention.queries, scores, kClassicSoftmaxFloor, scores);
      backend.attention->weighted_sum(attention, context);
      multiply(
          side,
          {.rows = kSamples, .a = {context, kSize}, .weights = weights, .out = {gates, 3 * kSize}});
      backend.cells->gru_gates(cell, kSamples, gates, h, reset);
      backend.cells->gru_output(cell, kSamples, gates, reset, h);
      backend.cells->gru_output_gradient(cell, kSamples, gates, h, context, gates, dh);
      backend.cells->gru_gates_gradient(cell, kSamples, gates, h, reset, gates, dh);
      backend.rows->segment_softmax_gradient(attention.queries, scores, d_scores, d_scores);
      attention.weights = d_scores;
      backend.attention->query_gradient(attention, context);
      backend.rows->softmax(context, kSamples, kSize, kNoSoftmaxFloor, reset);
    }
  });
}

}  // namespace
}  // namespace sampan::test

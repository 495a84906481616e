#include "rig.h"
#include "sampan/backend/cells.h"
#include "sampan/backend/update.h"

namespace sampan::test {
namespace {

TEST_CASE("matrix products") {
  for (int choice = 0; choice < 96; ++choice) {
    const RandomKey key = RandomKey().child(choice);
    const auto size = [&](int which) {
      return std::array<Index, 6>{0, 1, 2, 5, 17, 35}[key.child(which).bits() % 6];
    };
    const auto flag = [&](int which) { return key.uniform(10 + which) < 0.5; };
    const Index rows = size(0), inner = size(1), columns = size(2);
    compare_sides(text("product ", choice), [&](Side& side) {
      const MatmulKernels& kernels = *side.backend().matmul;
      const WeightView weights{side.random(inner * columns), inner, columns, flag(0)};
      const Array<Real> packed = kernels.pack(weights, nullptr);
      const ElementwiseProgram doubled{1, {{Opcode::kAdd, 0, 0}}, {1}};
      const bool fused = flag(6);
      const Matrix out{side.random(rows * (columns + 3)), fused ? columns : columns + 3};
      const ConstMatrix other{side.random(rows * columns), columns};
      const Real* const bias = side.random(columns);
      Matmul matmul{.rows = rows,
                    .inner = inner,
                    .columns = columns,
                    .a = {side.random(rows * (inner + 2)), inner + 2},
                    .weights = weights,
                    .packed = packed.data(),
                    .bias = flag(1) ? bias : nullptr,
                    .out = out,
                    .relu = flag(2),
                    .epilogue = fused ? &doubled : nullptr};
      if (flag(3)) matmul.addend = flag(4) ? other : ConstMatrix{out.data, out.stride};
      (flag(5) ? kernels.multiply : kernels.multiply_serial)(matmul);
    });
    compare_sides(text("transposed product ", choice), [&](Side& side) {
      const ConstMatrix a{side.random(inner * (rows + 1)), rows + 1};
      const ConstMatrix b{side.random(inner * (columns + 2)), columns + 2};
      const Matrix out{side.random(rows * (columns + 3)), columns + 3};
      Real* const sums = side.random(columns);
      side.backend().matmul->multiply_transposed(
          {rows, columns, inner, a, b, out, flag(0), flag(1) ? sums : nullptr});
      side.backend().matmul->transpose(a, inner, rows,
                                       {side.random(rows * (inner + 1)), inner + 1});
      side.backend().rows->copy(b, inner, columns,
                                {side.random(inner * (columns + 1)), columns + 1});
      Real* const each = side.random(2 * rows * columns);
      const Real* const in = side.random(2 * rows * columns);
      side.backend().matmul->transpose_batch(in, 2, rows, columns, each);
    });
  }
}

TEST_CASE("element-wise programs") {
  constexpr Index kRows = 3, kWidth = 37;
  for (int opcode = 0; opcode <= static_cast<int>(Opcode::kActivationGradient); ++opcode) {
    const int last = opcode >= static_cast<int>(Opcode::kActivate)
                         ? static_cast<int>(kActivations.size()) - 1
                         : 0;
    for (int activation = 0; activation <= last; ++activation) {
      compare_sides(text("opcode ", opcode, ", activation ", activation), [&](Side& side) {
        Real* const x = side.tied(kRows * kWidth, true);
        const std::vector<Operand> inputs{{x, Broadcast::kFull},
                                          {side.random(kWidth), Broadcast::kPerColumn},
                                          {side.random(kRows), Broadcast::kPerRow},
                                          {side.random(1), Broadcast::kScalar}};
        const ElementwiseProgram program{
            4,
            {{static_cast<Opcode>(opcode), 0, 1, 2, static_cast<Activation>(activation), -1, 0.5},
             {Opcode::kMultiply, 4, 3},
             {Opcode::kAdd, 5, 2}},
            {6, 4}};
        side.backend().elementwise->run(program, inputs,
                                        std::vector{x, side.random(kRows * kWidth)}, kRows, kWidth);
      });
    }
  }
}

TEST_CASE("reductions of whole arrays, through every depth of folding") {
  for (const Index count : {0, 1, 31, 600, 40000}) {
    compare_sides(text(count, " items"), [&](Side& side) {
      const Real* const x = side.random(count, -3, 1);
      side.note(side.backend().elementwise->largest_magnitude(x, count));
      side.note(side.backend().elementwise->largest_magnitude(side.tied(count, true), count));
      side.note(side.backend().update->sum_squares(x, count, 0.5));
    });
  }
}

TEST_CASE("cells") {
  for (int choice = 0; choice < 8; ++choice) {
    const Index rows = std::array<Index, 4>{0, 1, 3, 70}[choice % 4];
    const Index n = 5;
    const bool bare = choice >= 4;
    const Activation candidate = bare ? Activation::kRelu : Activation::kTanh;
    compare_sides(text("cells ", choice), [&](Side& side) {
      const CellKernels& kernels = *side.backend().cells;
      const auto optional = [&](Index size) { return bare ? nullptr : side.random(size); };
      const auto state = [&] { return side.random(rows * n); };
      const LstmCell lstm{.size = n,
                          .candidate = candidate,
                          .gate_bias = optional(4 * n),
                          .peepholes = optional(3 * n)};
      Real* const z = side.random(rows * 4 * n);
      Real* const dz = side.random(rows * 4 * n);
      Real* const before = state();
      Real* const c = state();
      Real* const dh = state();
      Real* const d_before = state();
      Real* const d_peepholes = side.random(3 * n);
      kernels.lstm(lstm, rows, z, before, z, c, state());
      kernels.lstm_gradient(lstm, rows, z, before, c, dh, optional(rows * n), dz, d_before);
      kernels.lstm_bias_gradient(n, rows, dz, before, c, optional(4 * n), d_peepholes);

      const GruCell gru{.size = n, .candidate = candidate, .bias = optional(3 * n)};
      Real* const gates = side.random(rows * 3 * n);
      Real* const d_gates = side.random(rows * 3 * n);
      Real* const dh_before = state();
      kernels.gru_gates(gru, rows, gates, before, state());
      kernels.gru_output(gru, rows, gates, before, state());
      kernels.gru_output_gradient(gru, rows, gates, before, dh, d_gates, dh_before);
      kernels.gru_gates_gradient(gru, rows, gates, before, state(), d_gates, dh_before);
    });
  }
}

TEST_CASE("update rules") {
  const std::vector<UpdateSpan> spans{{7, 20, 0, 3, 0.9, 0.1, 1},
                                      {0, 0, 0, 0, 1, 1, 1},
                                      {5, 2, 9, -1, 0.8, 0.2, 3},
                                      {11, 8, 15, 12, 0.7, 0.3, 2}};
  for (int rule = 0; rule <= static_cast<int>(UpdateRule::kLateMomentum); ++rule) {
    for (const std::size_t count : {0, 1, 4}) {
      compare_sides(text("rule ", rule, ", ", count, " spans"), [&](Side& side) {
        const UpdateStep step{static_cast<UpdateRule>(rule),
                              2,
                              1.5,
                              0.1,
                              0.9,
                              0.01,
                              0.8,
                              0.2,
                              1e-2,
                              0.99,
                              0.01,
                              0.02};
        UpdateArrays arrays{side.random(30), side.random(30), side.random(30)};
        if (step.rule != UpdateRule::kMomentum) {
          arrays.first = side.random(30, 0, 0.5);
          arrays.second = side.random(30, 0.5, 1);
        }
        side.backend().update->update(step, arrays, {spans.data(), count});
        side.backend().update->decay_weights(step, arrays, {spans.data(), count});
        side.backend().update->update_table(step, arrays, {30, 0, 0, 0, 0.9, 0.1, 1},
                                            {side.ids({0, 2, 3, 5}), count}, 5);
      });
    }
  }
}

TEST_CASE("the updates of a commit, joined") {
  compare_sides("commit", [](Side& side) {
    const UpdateKernels& kernels = *side.backend().update;
    const UpdateStep step{.rate = 0.5, .momentum = 0.9};
    const auto arrays = [&](Index size) {
      return UpdateArrays{side.random(size), side.random(size), side.random(size)};
    };
    const UpdateArrays large = arrays(5000), small = arrays(3), table = arrays(7000);
    Real* const moving = side.random(9);
    const Real* const observed = side.random(18);
    side.join(Joining::kUpdates);
    kernels.update(step, large, std::vector<UpdateSpan>{{5000, 0, 0, 0, 1, 1, 1}});
    kernels.move_average(moving, observed, 9, 0.9);
    kernels.update_table(step, table, {7000, 0, 0, 0, 1, 1, 1}, {side.ids({1, 500, 999}), 3}, 7);
    kernels.move_average(moving, observed + 9, 9, 0.5);
    kernels.update(step, small,
                   std::vector<UpdateSpan>{{0, 0, 0, 0, 1, 1, 1}, {3, 0, 0, 0, 1, 1, 1}});
    side.join(Joining::kNone);
  });
}

TEST_CASE("many arrays are measured together") {
  const auto measured = [](Real odd_one, Index squared) {
    Side side(true);
    std::vector<Real> many(5000, 0.5);
    many[4321] = odd_one;
    const std::vector<std::span<const Real>> arrays{
        {}, {side.array({3, -4}), 2}, {side.array(many), many.size()}, {}, {side.array({-6}), 1}};
    auto* const out = static_cast<double*>(first_gpu().allocate(2 * sizeof(double)));
    module().measure(arrays, squared, out);
    std::array<double, 2> found{};
    first_gpu().download(found.data(), out, sizeof(found));
    first_gpu().release(out);
    return found;
  };
  CHECK(measured(0.5, 2) == std::array<double, 2>{6, 25});
  CHECK(measured(-8, 5) == std::array<double, 2>{8, 25 + (4999 * 0.25) + 64 + 36});
  CHECK(measured(kNaN, 2) == std::array<double, 2>{kInfinity, 25});
}

TEST_CASE("pruning") {
  compare_sides("pruning", [](Side& side) {
    const std::span<const Index> mask(side.ids({0x5a5a5a5a5a5a5a5a, -77}), 2);
    Real* const x = side.random(120);
    side.backend().update->prune(mask, side.ids({0, 3, 11}), {1, 3}, 10, x, side.random(30));
    side.backend().update->prune(mask, nullptr, {0, 12}, 10, x, x);
  });
}

TEST_CASE("sums for averaging") {
  compare_sides("averaging", [](Side& side) {
    const Real* const weights = side.array({1, 2});
    const Real* const previous = side.array({3, 5});
    Real* const out =
        side.array(side.on_gpu() ? std::vector<Real>(4) : std::vector<Real>{2.5, 5, 2, 3.75});
    if (!side.on_gpu()) return;
    const std::array<double, 2> zeros{};
    auto* const sums = static_cast<double*>(first_gpu().allocate_copy(zeros.data(), sizeof(zeros)));
    module().backend.update->add_to_sums(sums, weights, 2, 2);
    module().backend.update->add_to_sums(sums, weights, 2, 3);
    module().backend.update->take_sums(sums, nullptr, 2, 2, out);
    module().backend.update->take_sums(sums, previous, 2, 4, out + 2);
    first_gpu().release(sums);
  });
}

}  // namespace
}  // namespace sampan::test

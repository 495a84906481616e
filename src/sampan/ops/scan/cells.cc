#include "sampan/ops/scan/cells.h"

#include <algorithm>
#include <array>

#include "sampan/backend/cells.h"
#include "sampan/backend/parallel.h"
#include "sampan/backend/rows.h"
#include "sampan/graph/op.h"

namespace sampan::ops {
namespace {

constexpr Index kCellEffort = 4;

// Its first two inputs are the bias and the cell state of the step before.
class LstmBase : public RangeOp {
 public:
  LstmBase(std::string_view name, Index size, CellActivations activations)
      : RangeOp(name, Split::kRows, {.joins_steps = true}),
        size_(size),
        activations_(activations) {}

 protected:
  static constexpr int kBias = 0, kBefore = 1;

  Index size() const { return size_; }
  CellActivations activations() const { return activations_; }

  LstmCell cell(const Call& call) const {
    LstmCell result{size_, activations_.candidate, activations_.gate, activations_.state};
    if (!call.has(kBias)) return result;
    const Value& bias = call.in(kBias);
    if (bias.width == 7 * size_) result.gate_bias = bias.row(0);
    result.peepholes = bias.row(0) + (bias.width - (3 * size_));
    return result;
  }

 private:
  Index effort() const final { return kCellEffort; }

  Index size_;
  CellActivations activations_;
};

// Outputs: dz, dc_before.
class LstmGradientOp final : public LstmBase {
 public:
  LstmGradientOp(Index size, CellActivations activations)
      : LstmBase("lstm_gradient", size, activations) {}

  void shape(Call& call) const override {
    call.out(0) = call.in(kGates).dense_like();
    call.out(1) = call.in(kBefore).dense_like();
  }

  void run(const Call& call, Range rows) const override {
    const Index r = rows.begin;
    call.backend().cells->lstm_gradient(cell(call), rows.size(), call.in(kGates).row(r),
                                        call.in(kBefore).row(r), call.in(kC).row(r),
                                        call.optional_row(kDh, r), call.optional_row(kDc, r),
                                        call.out(0).row(r), call.out(1).row(r));
  }

  bool may_overwrite(int output, int input) const override {
    return output == 0 && input == kGates;
  }

 private:
  static constexpr int kGates = 2, kC = 3, kDh = 4, kDc = 5;
};

// Inputs: dz, c_before, c.
class LstmBiasGradientOp final : public Op {
 public:
  explicit LstmBiasGradientOp(Index width) : Op("lstm_bias_gradient"), width_(width) {}

  void compute(Call& call) const override {
    const Index size = call.in(2).width;
    call.out() = Value::matrix(1, width_);
    call.allocate();
    const Array<Real>& sums = call.out().reals;
    sum_over_rows(call.backend(), call.in(0).rows, 6 * size, {sums.begin(), sums.end()},
                  [&](Range rows, Real* part) {
                    call.backend().cells->lstm_bias_gradient(
                        size, rows.size(), call.in(0).row(rows.begin), call.in(1).row(rows.begin),
                        call.in(2).row(rows.begin), width_ == 7 * size ? part : nullptr,
                        part + (width_ - (3 * size)));
                  });
  }

 private:
  Index width_;
};

// Outputs: h, c, the gates.
class LstmOp final : public LstmBase {
 public:
  LstmOp(Index size, CellActivations activations) : LstmBase("lstm", size, activations) {}

  void shape(Call& call) const override {
    call.check_aligned(kZ, kBefore);
    call.check_width(kZ, 4 * size());
    call.check_width(kBefore, size());
    call.out(0) = call.out(1) = Value::dense(call.in(kZ).structure, size());
    call.out(2) = Value::dense(call.in(kZ).structure, 4 * size());
  }

  void run(const Call& call, Range rows) const override {
    const Index r = rows.begin;
    call.backend().cells->lstm(cell(call), rows.size(), call.in(kZ).row(r), call.in(kBefore).row(r),
                               call.out(2).row(r), call.out(1).row(r), call.out(0).row(r));
  }

  void gradient(Backward& backward) const override {
    const Var bias = backward.in(kBias);
    const Var before = backward.in(kBefore);
    const Var c = backward.out(1);
    const Var gates = backward.out(2);
    const std::vector<Var> results = c.graph->add(
        std::make_unique<LstmGradientOp>(size(), activations()),
        {bias, before, gates, c, backward.d(0), backward.d(1)}, {gates.type(), before.type()});
    backward.add(kZ, results[0]);
    backward.add(kBefore, results[1]);
    if (!backward.wants(kBias)) return;
    backward.add(kBias, emit(std::make_unique<LstmBiasGradientOp>(bias.width()),
                             {results[0], before, c}, {Kind::kDense, bias.width()}));
  }

  bool may_overwrite(int output, int input) const override { return output == 2 && input == kZ; }
  OpAttributes attributes() const override {
    return {{"gate", info_of(activations().gate).name},
            {"candidate", info_of(activations().candidate).name},
            {"state", info_of(activations().state).name}};
  }

 private:
  static constexpr int kZ = 2;
};

// Its first inputs are 3H wide rows, the state of the step before, and the weights. It holds both
// of the cell's matmuls, since each works on some columns of those rows in place.
class GruBase : public RangeOp {
 public:
  GruBase(std::string_view name, GruCell cell, bool transposed)
      : RangeOp(name, Split::kRows, {.joins_steps = true}), cell_(cell), transposed_(transposed) {}

  void run(const Call& call, Range rows) const final {
    step(call, rows, call.backend().matmul->multiply_serial);
  }

  void run_parallel(const Call& call, Range rows) const final {
    if (rows.size() >= cell_.size) return RangeOp::run_parallel(call, rows);
    step(call, rows, call.backend().matmul->multiply);
  }

  WeightBlocks weight_blocks(int input, Index /*rows*/, Index /*width*/) const final {
    return input == kWeights ? WeightBlocks{blocks()[0], blocks()[1]} : WeightBlocks();
  }

 protected:
  using Multiply = void (*)(const Matmul&);
  static constexpr int kRows = 0, kBefore = 1, kWeights = 2;
  static constexpr int kGateWeights = 0, kCandidateWeights = 1;

  const GruCell& cell() const { return cell_; }
  virtual void step(const Call& call, Range rows, Multiply multiply) const = 0;

  void pack_weights(Call& call) const {
    const auto pack = [&](int part) {
      return packed_weights(call.backend(), call.in(kWeights), blocks(), part);
    };
    call.prepared = {pack(kGateWeights), pack(kCandidateWeights)};
  }

  Matmul matmul(const Call& call, int part, Index rows, ConstMatrix a, Index inner,
                ConstMatrix addend, Matrix out) const {
    const WeightView weights = weights_of(call, part);
    return {.rows = rows,
            .inner = inner,
            .columns = weights.columns,
            .a = a,
            .weights = weights,
            .packed = call.prepared[part].data(),
            .addend = addend,
            .out = out,
            .backwards = call.odd_step,
            .stepwise = call.in_static_loop};
  }

 private:
  Index effort() const final { return kCellEffort + (cell_.size / 16); }

  std::array<WeightBlock, 2> blocks() const {
    const Index h = cell_.size;
    return {{{transposed_ ? 2 * h : h, transposed_ ? h : 2 * h, transposed_}, {h, h, transposed_}}};
  }

  WeightView weights_of(const Call& call, int part) const {
    return weight_view(call.in(kWeights), blocks(), part);
  }

  GruCell cell_;
  bool transposed_;
};

// The rows are the gates. Outputs: dz, dh_before, and the gradient of `reset` as scratch.
class GruGradientOp final : public GruBase {
 public:
  explicit GruGradientOp(GruCell cell) : GruBase("gru_gradient", cell, /*transposed=*/true) {}

  void shape(Call& call) const override {
    call.out(0) = call.in(kRows).dense_like();
    call.out(1) = call.out(2) = call.in(kBefore).dense_like();
    pack_weights(call);
  }

  bool may_overwrite(int output, int input) const override { return output == 0 && input == kRows; }

 private:
  void step(const Call& call, Range rows, Multiply multiply) const override {
    const CellKernels& kernels = *call.backend().cells;
    const Index h = cell().size;
    const Index count = rows.size();
    const Real* gates = call.in(kRows).row(rows.begin);
    const Real* before = call.in(kBefore).row(rows.begin);
    Real* dz = call.out(0).row(rows.begin);
    Real* d_before = call.out(1).row(rows.begin);
    Real* d_reset = call.out(2).row(rows.begin);
    kernels.gru_output_gradient(cell(), count, gates, before, call.in(3).row(rows.begin), dz,
                                d_before);
    multiply(matmul(call, kCandidateWeights, count, {dz + (2 * h), 3 * h}, h, {}, {d_reset, h}));
    kernels.gru_gates_gradient(cell(), count, gates, before, d_reset, dz, d_before);
    if ((call.unread_outputs & input_bit(1)) != 0) return;
    multiply(matmul(call, kGateWeights, count, {dz, 3 * h}, 2 * h, {d_before, h}, {d_before, h}));
  }
};

// Inputs: dz, h_before, reset. Outputs: the gradients of the weights and of the bias.
class GruWeightGradientOp final : public Op {
 public:
  GruWeightGradientOp() : Op("gru_weight_gradient") {}

  void compute(Call& call) const override {
    const Value& dz = call.in(0);
    const Index h = call.in(1).width;
    call.out(0) = Value::matrix(h, 3 * h);
    call.out(1) = Value::matrix(1, 3 * h);
    call.allocate();
    const auto part = [&](const Value& a, Index offset, Index columns) {
      call.backend().matmul->multiply_transposed(
          {.rows = h,
           .columns = columns,
           .inner = dz.rows,
           .a = {a.row(0), h},
           .b = {dz.rows == 0 ? nullptr : dz.row(0) + offset, 3 * h},
           .out = {call.out(0).row(0) + (offset * h), columns},
           .column_sums = call.out(1).row(0) + offset});
    };
    part(call.in(1), 0, 2 * h);
    part(call.in(2), 2 * h, h);
  }
};

// Outputs: h, the gates, reset.
class GruOp final : public GruBase {
 public:
  explicit GruOp(GruCell cell) : GruBase("gru", cell, /*transposed=*/false) {}

  void shape(Call& call) const override {
    const Index h = cell().size;
    call.check_aligned(kRows, kBefore);
    call.check_width(kRows, 3 * h);
    call.check_width(kBefore, h);
    call.out(0) = call.out(2) = Value::dense(call.in(kRows).structure, h);
    call.out(1) = Value::dense(call.in(kRows).structure, 3 * h);
    pack_weights(call);
  }

  void gradient(Backward& backward) const override {
    const Var before = backward.in(kBefore);
    const Var gates = backward.out(1);
    const std::vector<Var> results =
        gates.graph->add(std::make_unique<GruGradientOp>(cell()),
                         {gates, before, backward.in(kWeights), backward.d(0)},
                         {gates.type(), before.type(), before.type()});
    backward.add(kRows, results[0]);
    backward.add(kBefore, results[1]);
    const Type wide{Kind::kDense, gates.width()};
    const std::vector<Var> sums =
        gates.graph->add(std::make_unique<GruWeightGradientOp>(),
                         {results[0], before, backward.out(2)}, {wide, wide});
    backward.add(kWeights, sums[0]);
    backward.add(kBias, sums[1]);
  }

  bool may_overwrite(int output, int input) const override { return output == 1 && input == kRows; }
  OpAttributes attributes() const override {
    return {{"gate", info_of(cell().gate).name}, {"candidate", info_of(cell().candidate).name}};
  }

 private:
  static constexpr int kBias = 3;

  void step(const Call& call, Range rows, Multiply multiply) const override {
    if (rows.empty()) return;
    GruCell biased = cell();
    biased.bias = call.optional_row(kBias);
    const Index h = biased.size;
    const Index count = rows.size();
    const Real* x = call.in(kRows).row(rows.begin);
    const Real* before = call.in(kBefore).row(rows.begin);
    Real* gates = call.out(1).row(rows.begin);
    Real* reset = call.out(2).row(rows.begin);
    const Index inner = (call.zero_inputs & input_bit(kBefore)) != 0 ? 0 : h;
    multiply(matmul(call, kGateWeights, count, {before, h}, inner, {x, 3 * h}, {gates, 3 * h}));
    call.backend().cells->gru_gates(biased, count, gates, before, reset);
    multiply(matmul(call, kCandidateWeights, count, {reset, h}, inner, {x + (2 * h), 3 * h},
                    {gates + (2 * h), 3 * h}));
    call.backend().cells->gru_output(biased, count, gates, before, call.out(0).row(rows.begin));
  }
};

}  // namespace

LstmState lstm_cell(Var z, Var c_before, Var bias, Index size, CellActivations activations) {
  const std::vector<Var> results =
      z.graph->add(std::make_unique<LstmOp>(size, activations), {bias, c_before, z},
                   {rows_like(z, size), rows_like(z, size), rows_like(z, 4 * size)});
  return {results[0], results[1]};
}

Var gru_cell(Var x, Var h_before, Var weights, Var bias, Index size, CellActivations activations) {
  return x.graph->add(
      std::make_unique<GruOp>(GruCell{size, activations.candidate, activations.gate}),
      {x, h_before, weights, bias},
      {rows_like(x, size), rows_like(x, 3 * size), rows_like(x, size)})[0];
}

}  // namespace sampan::ops

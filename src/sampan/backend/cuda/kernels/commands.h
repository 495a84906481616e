#pragma once

// The kernels that a scan's steps are made of, as data. Each can be launched alone, or be one of
// the many commands of a launch of steps (see steps.h).
//
// One with a `width` gives at(tables, row, column). Any other gives of_row(tables, block, row).

#include "sampan/backend/attention.h"
#include "sampan/backend/cells.h"
#include "sampan/backend/cuda/kernels/program.h"
#include "sampan/backend/cuda/kernels/reduce.h"
#include "sampan/backend/cuda/kernels/softmax.h"
#include "sampan/backend/scalar_cells.h"

namespace sampan::cuda {

// A sample's scores, and the first of the source's rows that they are for.
struct ScoreRange {
  Index begin;
  Index end;
  Index source_row;
};

// What commands refer to by number.
struct CommandTables {
  View<const DeviceProgram> programs;
  View<const ScoreRange> ranges;
};

// The rows from `kept` on become zeros.
struct CopyCommand {
  Index width;
  In in;
  Index in_stride;
  Index kept;
  Out out;
  Index out_stride;

  SAMPAN_SHARED void at(const CommandTables& /*tables*/, Index r, Index j) const {
    out[(r * out_stride) + j] = r < kept ? in[(r * in_stride) + j] : 0;
  }
};

template <int kArrays>
struct ElementwiseCommand {
  Index width;
  int program;
  std::array<Out, kArrays> arrays;  // the inputs, and then the outputs

  SAMPAN_SHARED void run(const DeviceProgram& code, Index r, Index j) const {
    code.run([&](int k) { return arrays[k][code.place(k, r, j, width)]; },
             [&](int k, Real item) { arrays[code.inputs() + k][(r * width) + j] = item; });
  }
  SAMPAN_SHARED void at(const CommandTables& tables, Index r, Index j) const {
    run(tables.programs[program], r, j);
  }
};

// All that follows the sums of a matmul or a convolution.
struct EpilogueCommand {
  Index width;
  Out out;
  Index stride;
  In addend;  // optional
  Index addend_stride = 0;
  In bias;  // optional
  bool relu = false;
  bool has_sums = true;  // in `out`; else they are zeros
  int program = -1;      // optional

  SAMPAN_SHARED void finish(const DeviceProgram* code, Index r, Index j, Real sum) const {
    const Real first = addend == nullptr ? 0 : addend[(r * addend_stride) + j];
    sum = (sum + first) + scalar::item_or_zero(bias, j);
    if (relu) sum = scalar::at_least(sum, 0);
    if (code != nullptr) code->run([&](int) { return sum; }, [&](int, Real item) { sum = item; });
    out[(r * stride) + j] = sum;
  }
  constexpr Real sum_at(Index r, Index j) const { return has_sums ? out[(r * stride) + j] : 0; }
  constexpr const DeviceProgram* code_in(const CommandTables& tables) const {
    return program < 0 ? nullptr : &tables.programs[program];
  }
  SAMPAN_SHARED void at(const CommandTables& tables, Index r, Index j) const {
    finish(code_in(tables), r, j, sum_at(r, j));
  }
};

struct LstmViews {
  LstmViews(const LstmCell& cell)
      : size(cell.size),
        candidate(cell.candidate),
        gate(cell.gate),
        state(cell.state),
        gate_bias(cell.gate_bias),
        peepholes(cell.peepholes) {}

  Index size;
  Activation candidate;
  Activation gate;
  Activation state;
  In gate_bias;
  In peepholes;
};

struct LstmCommand {
  Index width;
  LstmViews cell;
  In z, c_before;
  Out gates, c, h;

  SAMPAN_SHARED void at(const CommandTables& /*tables*/, Index r, Index j) const {
    scalar::lstm(cell, r, j, z, c_before, gates, c, h);
  }
};

struct LstmGradientCommand {
  Index width;
  LstmViews cell;
  In gates, c_before, c, dh, dc;
  Out dz, dc_before;

  SAMPAN_SHARED void at(const CommandTables& /*tables*/, Index r, Index j) const {
    scalar::lstm_gradient(cell, r, j, gates, c_before, c, dh, dc, dz, dc_before);
  }
};

struct GruViews {
  GruViews(const GruCell& cell)
      : size(cell.size), candidate(cell.candidate), gate(cell.gate), bias(cell.bias) {}

  Index size;
  Activation candidate;
  Activation gate;
  In bias;
};

// The first or the second half of a step.
struct GruCommand {
  Index width;
  bool is_output;
  GruViews cell;
  Out gates;
  In h_before;
  Out result;

  SAMPAN_SHARED void at(const CommandTables& /*tables*/, Index r, Index j) const {
    if (is_output) return scalar::gru_output(cell, r, j, gates, h_before, result);
    scalar::gru_gates(cell, r, j, gates, h_before, result);
  }
};

struct GruGradientCommand {
  Index width;
  bool is_output;
  GruViews cell;
  In gates, h_before, d_result;
  Out dz, dh_before;

  SAMPAN_SHARED void at(const CommandTables& /*tables*/, Index r, Index j) const {
    if (is_output)
      return scalar::gru_output_gradient(cell, r, j, gates, h_before, d_result, dz, dh_before);
    scalar::gru_gates_gradient(cell, r, j, gates, h_before, d_result, dz, dh_before);
  }
};

// Where each row's items lie: in the table from `first` on, or else at equal distances.
struct RowRanges {
  Index first = -1;
  Index length = 0;

  constexpr ScoreRange of(const CommandTables& tables, Index r) const {
    return first < 0 ? ScoreRange{r * length, (r + 1) * length, 0} : tables.ranges[first + r];
  }
};

struct SoftmaxCommand {
  RowRanges ranges;
  In in;
  Real floor;
  Out out;

  SAMPAN_SHARED void of_row(const CommandTables& tables, const Block& block, Index r) const {
    const ScoreRange own = ranges.of(tables, r);
    const SoftmaxScale scale = softmax_scale(block, in + own.begin, own.end - own.begin, floor);
    block.each(own.end - own.begin,
               [&](Index i) { out[own.begin + i] = scale.probability(in[own.begin + i]); });
  }
};

struct SoftmaxGradientCommand {
  RowRanges ranges;
  In y, dy;
  Out dx;

  SAMPAN_SHARED void of_row(const CommandTables& tables, const Block& block, Index r) const {
    const ScoreRange own = ranges.of(tables, r);
    const Index first = own.begin;
    const auto term = [&](Index i) { return Sum{dy[first + i] * y[first + i]}; };
    const auto dot = static_cast<Real>(block.reduce<Sum>(own.end - first, term).value);
    block.each(own.end - first,
               [&](Index i) { dx[first + i] = y[first + i] * (dy[first + i] - dot); });
  }
};

struct AttentionViews {
  explicit AttentionViews(const Attention& attention)
      : columns(attention.width),
        source(attention.source),
        vectors(attention.vectors),
        v(attention.v),
        weights(attention.weights) {}

  // The hidden layer of additive scores.
  SAMPAN_SHARED Real hidden(Index row, Index query, Index j) const {
    return std::tanh(source[(row * columns) + j] + vectors[(query * columns) + j]);
  }
  // Of an additive score, by column j of the row or of the query.
  SAMPAN_SHARED Real slope(Real hidden_item, Index j) const {
    return v[j] * scalar::derivative(Activation::kTanh, hidden_item);
  }

  Index columns;
  In source, vectors, v, weights;
};

// A warp takes one score at a time.
struct ScoresCommand {
  RowRanges ranges;
  AttentionViews a;
  Out scores;

  SAMPAN_SHARED void of_row(const CommandTables& tables, const Block& block, Index r) const {
    const ScoreRange own = ranges.of(tables, r);
    const Out partials = block.shared<Real>();
    const auto at_once = static_cast<int>(block.threads() * kTotalBytes / (kWarp * sizeof(Real)));
    for (Index done = 0; done < own.end - own.begin; done += at_once) {
      const auto count = static_cast<int>(least<Index>(at_once, own.end - own.begin - done));
      block.each(count * kWarp, [&](int t) {
        const Index row = own.source_row + done + (t / kWarp);
        Real sum = 0;
        SAMPAN_UNROLL
        for (Index j = t % kWarp; j < a.columns; j += kWarp) {
          sum += a.v != nullptr ? a.v[j] * a.hidden(row, r, j)
                                : a.source[(row * a.columns) + j] * a.vectors[(r * a.columns) + j];
        }
        partials[t] = sum;
      });
      block.each(count, [&](int e) {
        Real sum = 0;
        // Each thread starts at another bank of shared memory.
        for (int lane = 0; lane < kWarp; ++lane)
          sum += partials[(e * kWarp) + ((lane + e) % kWarp)];
        scores[own.begin + done + e] = sum;
      });
    }
  }
};

// Sums a query's weights times its rows or, for its gradient, times the scores' slopes.
struct WeightedSumCommand {
  RowRanges ranges;
  AttentionViews a;
  bool of_slopes;
  Out out;

  SAMPAN_SHARED void of_row(const CommandTables& tables, const Block& block, Index r) const {
    const ScoreRange own = ranges.of(tables, r);
    block.each(a.columns, [&](Index j) {
      Real sum = 0;
      SAMPAN_UNROLL
      for (Index k = 0; k < own.end - own.begin; ++k) {
        const Index row = own.source_row + k;
        sum += a.weights[own.begin + k] *
               (of_slopes ? a.slope(a.hidden(row, r, j), j) : a.source[(row * a.columns) + j]);
      }
      out[(r * a.columns) + j] = sum;
    });
  }
};

}  // namespace sampan::cuda

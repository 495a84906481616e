// The built-in cells. Over a sequence, each is a scan like any group's.

#include "sampan/layers/rules/rules.h"
#include "sampan/ops/core/elementwise.h"
#include "sampan/ops/core/matmul.h"
#include "sampan/ops/core/require.h"
#include "sampan/ops/core/shapes.h"
#include "sampan/ops/scan/cells.h"
#include "sampan/ops/scan/steps.h"
#include "sampan/ops/sequence/sequence.h"

namespace sampan {
namespace {

struct Memory {
  std::string name;  // of its state in a batch
  Var first;         // nothing stands for zeros
  Var before;
};

// A scan over the rows of a layer's input, across the sub-sequences of a nested one.
class Scan {
 public:
  explicit Scan(const Layer& layer)
      : layer_(layer), reverse_(layer.attrs().flag("reverse")), input_(layer.sequence()) {
    Var x = layer.dense();
    if (x.level() == 2) x = ops::as_sequences(x);
    domain_ = layer.lowering().steps_of(x);
    row_ = ops::to_steps(x, domain_, reverse_);
  }

  Var row() const { return row_; }

  Memory memory(std::string_view part) const {
    Memory result{.name = text(layer_.spec().name, "+", part)};
    if (const std::string role = text("first_", part); layer_.has(role)) {
      result.first = ops::require_width(layer_.dense(role), layer_.size());
      if (result.first.level() != 0) layer_.fail(role, " must be ", level_name(0));
    } else if (carries_state()) {
      result.first = layer_.lowering().first_state(result.name, layer_.size());
    }
    result.before = ops::memory(*row_.graph, domain_, layer_.size(), result.first);
    return result;
  }

  void remember(const Memory& memory, Var time_major) const {
    ops::set_source(memory.before, time_major);
    if (!carries_state()) return;
    const Var rows = ops::from_steps(time_major, false);
    Var last = ops::last_row(rows, {});
    // An empty sequence hands on what it was given.
    if (memory.first) last = ops::select(ops::segment_lengths(rows, {}, 1), last, memory.first);
    layer_.lowering().set_last_state(memory.name, last);
  }

  Var collect(Var time_major) const {
    const Var y = ops::from_steps(time_major, reverse_);
    return input_.level() == 2 ? ops::with_layout(y, input_) : y;
  }

 private:
  bool carries_state() const {
    return layer_.lowering().carries_state() && !reverse_ && input_.domain() == kBatch;
  }

  const Layer& layer_;
  bool reverse_;
  Var input_;
  int domain_ = kNone;
  Var row_;
};

Activation cell_activation(const Layer& layer, std::string_view name, const char* otherwise) {
  const Activation activation = layer.activation(name, otherwise);
  if (activation != Activation::kLinear && activation != Activation::kClampedSigmoid &&
      activation != Activation::kTanh && activation != Activation::kRelu) {
    layer.fail(name, " is '", layer.attrs().string(name),
               "', but must be Tanh, Sigmoid, Relu or Linear");
  }
  return activation;
}

ops::CellActivations activations(const Layer& layer) {
  return {cell_activation(layer, "act", "tanh"), cell_activation(layer, "gate_act", "sigmoid"),
          cell_activation(layer, "state_act", "tanh")};
}

Var recurrent(Layer& layer) {
  const Index size = layer.size();
  const Scan scan(layer);
  const Memory memory = scan.memory("h");
  const Var z = ops::require_width(scan.row(), size) +
                ops::matmul(memory.before, layer.weight(0, size, size), layer.bias(size));
  const Var h = apply_activation(layer, z, layer.attrs().string("act", "tanh"));
  scan.remember(memory, h);
  return scan.collect(h);
}

Var lstmemory(Layer& layer) {
  const Index size = layer.size();
  const Scan scan(layer);
  const Memory h = scan.memory("h");
  const Memory c = scan.memory("c");
  const Var z = scan.row() + ops::matmul(h.before, layer.weight(0, size, 4 * size));
  const ops::LstmState state =
      ops::lstm_cell(z, c.before, layer.bias(7 * size), size, activations(layer));
  scan.remember(h, state.h);
  scan.remember(c, state.c);
  if (layer.attrs().flag("gives_state")) layer.extras().state = scan.collect(state.c);
  return scan.collect(state.h);
}

Var lstm_step(Layer& layer) {
  const ops::LstmState state =
      ops::lstm_cell(layer.dense("input"), layer.dense("state"), layer.bias(3 * layer.size()),
                     layer.size(), activations(layer));
  layer.extras().state = state.c;
  return state.h;
}

Var gru(Layer& layer, Var x, Var before) {
  const Index size = layer.size();
  return ops::gru_cell(x, before, layer.weight(0, size, 3 * size), layer.bias(3 * size), size,
                       activations(layer));
}

Var grumemory(Layer& layer) {
  const Scan scan(layer);
  const Memory memory = scan.memory("h");
  const Var h = gru(layer, scan.row(), memory.before);
  scan.remember(memory, h);
  return scan.collect(h);
}

Var get_output(Layer& layer) {
  const Var state = layer.input_parts(0).state;
  if (!state) layer.fail(layer.input_spec(0).title(), " has no output 'state'");
  return state;
}

}  // namespace

Rules recurrent_rules() {
  return {
      {"recurrent", recurrent},
      {"lstmemory", lstmemory},
      {"lstm_step", lstm_step},
      {"grumemory", grumemory},
      {"gru_step",
       [](Layer& layer) { return gru(layer, layer.dense("input"), layer.dense("output_mem")); }},
      {"get_output", get_output},
  };
}

}  // namespace sampan

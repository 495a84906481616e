#pragma once

#include <string>
#include <vector>

#include "sampan/base/function_ref.h"
#include "sampan/graph/context.h"
#include "sampan/graph/graph.h"

namespace sampan {

class Communicator;

// What all the ops of one run share.
struct Context {
  const Graph* graph = nullptr;
  const RunOptions* options = nullptr;
  RunEffects* effects = nullptr;  // only from Op::compute, never from several threads
  // Hands over a finished output or gradient.
  const FunctionRef<void(int, const Value&)>* deliver = nullptr;
  const Backend* backend = nullptr;
  Communicator* communicator = nullptr;  // null unless several replicas share the batch
};

// One use of an op on data.
struct Call {
  const Context* context = nullptr;
  const Node* node = nullptr;
  std::vector<const Value*> inputs;  // null where an optional one is absent
  std::vector<Value*> outputs;
  // For each output, an input that is dead afterwards and may give it its memory, or kNone.
  std::vector<int> donors;

  // What RangeOp::shape has prepared for RangeOp::run.
  std::vector<Array<Real>> prepared;
  Array<Index> index;
  // Alternates from step to step; see Matmul::backwards.
  bool odd_step = false;
  bool in_static_loop = false;
  // Masks that hold at one end of a scan, and let an op leave work out: the inputs that are still a
  // memory's first zeros, and the outputs that only a further step would read.
  unsigned zero_inputs = 0;
  unsigned unread_outputs = 0;

  const Backend& backend() const { return *context->backend; }
  int input_count() const { return static_cast<int>(inputs.size()); }
  bool has(int input) const { return input < input_count() && inputs[input] != nullptr; }
  const Value& in(int input) const { return *inputs[input]; }
  Value& out(int output = 0) const { return *outputs[output]; }
  // Row `row` of an optional input, or null.
  const Real* optional_row(int input, Index row = 0) const {
    return has(input) ? in(input).row(row) : nullptr;
  }

  // Gives data to the outputs, which have their shapes.
  void allocate() const;

  // For messages: the op's layer, and the layer that made an input.
  const std::string& title() const;
  const std::string& source(int input) const;

  // Each check throws an error that names the layers concerned.
  // Both inputs have equally many rows in every sample and, if both are nested, sub-sequence.
  void check_aligned(int first, int second) const;
  // The same for all inputs that have samples and lie in the first one's domain.
  void check_aligned() const;
  void check_same_samples(int first, int second) const;
  void check_width(int input, Index width) const;
  // `id`, found in that row of the input, lies in [lowest, count).
  void check_id(int input, Index row, Index id, Index count, Index lowest = 0) const {
    if (id < lowest || id >= count) refuse_id(input, row, id, count);
  }
  // Those rows of a dense input hold no NaN. An op that chooses ids must ask: no id can show one.
  void check_no_nan(int input, Range rows) const;

 private:
  [[noreturn]] void refuse_id(int input, Index row, Index id, Index count) const;
};

}  // namespace sampan

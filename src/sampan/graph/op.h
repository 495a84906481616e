#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "sampan/graph/attributes.h"
#include "sampan/graph/call.h"
#include "sampan/graph/compact_weights.h"

namespace sampan {

// The bit of an input in a mask.
constexpr unsigned input_bit(int input) { return 1U << input; }

// What the passes may assume of an op. By default it treats each sample on its own, so it gives
// the same results on one step of a group as on all steps at once.
struct Traits {
  // Each output row is a function of that row of the inputs and of parameters alone.
  bool row_wise = false;
  // It looks across samples or changes their number, so in a group it must see single steps.
  bool per_step = false;
  // It carries whole time-major buffers between a group and the enclosing domain.
  bool boundary = false;
  // Each row of its one output is a row of input 0, or zeros.
  bool copies_rows = false;
  // Its output is input 0 of the neighbouring step. The loop runs it.
  bool memory = false;
  // Its output is set from outside.
  bool given = false;
  // Its output is input 0. It exists for its gradient rule, and is dropped after that.
  bool marker = false;

  bool differentiable = true;
  // Its output's gradient is wanted for its own sake.
  bool wants_gradient = false;
  // Its gradient rule applies even if no gradient arrives.
  bool starts_gradient = false;

  // A mask of the inputs whose data it does not read. Bit 31 also stands for all later ones.
  unsigned shape_only = 0;
  // It loops over reals itself rather than through kernels, so its values must lie in host memory.
  // It gets copies of those that do not.
  bool host_memory = false;
  // It looks across samples, but gets what it needs of other replicas' from the Communicator.
  bool communicates = false;
  // Row or query i of each of its kernel calls is item i of its range. A GPU can then run it with
  // the other ops of a scan, and their other steps, in one launch.
  bool joins_steps = false;
};

// A node and the gradients of its outputs, as its gradient rule sees them.
class Backward {
 public:
  virtual ~Backward() = default;

  virtual const Node& node() const = 0;
  virtual Var in(int input) const = 0;
  virtual Var out(int output) const = 0;
  // Nothing if no gradient arrives there. One arrives at some output.
  virtual Var d(int output) const = 0;
  virtual bool wants(int input) const = 0;
  // Adds a term to the input's gradient, if it is wanted. Terms that are not used cost nothing.
  virtual void add(int input, Var gradient) = 0;

  int input_count() const { return static_cast<int>(node().inputs.size()); }
};

// Immutable, and shared by threads. A node with no outputs is run for its effect.
class Op {
 public:
  explicit Op(std::string_view name, Traits traits = {}) : name_(name), traits_(traits) {}
  virtual ~Op() = default;

  std::string_view name() const { return name_; }
  const Traits& traits() const { return traits_; }
  // Null unless it is of that type: a class of ops, or an empty one that its header offers passes.
  template <class Kind>
  const Kind* as() const {
    return dynamic_cast<const Kind*>(this);
  }
  bool reads_data(int input) const {
    return (traits_.shape_only & input_bit(std::min(input, 31))) == 0;
  }

  // What an export must know besides the name and the types of the values.
  virtual OpAttributes attributes() const { return {}; }
  // Checks the inputs and sets the outputs.
  virtual void compute(Call& call) const = 0;
  // Adds the nodes that compute its inputs' gradients.
  virtual void gradient(Backward& backward) const;
  // Whether that output may be written over that input.
  virtual bool may_overwrite(int /*output*/, int /*input*/) const { return false; }
  // The matrices in that input, if it is a parameter of this shape that only matmuls read. The op
  // then takes it in compact form too.
  virtual WeightBlocks weight_blocks(int /*input*/, Index /*rows*/, Index /*width*/) const {
    return {};
  }

 private:
  std::string_view name_;
  Traits traits_;
};

// The node's op if it is of that type. Null for any other, and for a node that was removed.
template <class Kind>
const Kind* op_as(const Node& node) {
  return dynamic_cast<const Kind*>(node.op.get());
}

// One use of a class of ops, as a type of its own.
template <class Kind, class Base>
struct Tagged final : Base, Kind {
  using Base::Base;
};

// What a range counts: the rows or the samples of output 0. kWhole is a single range of one.
enum class Split : char { kRows, kSamples, kWhole };

// An op whose shapes follow from its inputs' shapes, and that can compute any part of its outputs.
// Threads share its work, and a loop of such ops allocates its time-major buffers once.
class RangeOp : public Op {
 public:
  RangeOp(std::string_view name, Split split, Traits traits = {})
      : Op(name, traits), split_(split) {}

  Split split() const { return split_; }

  void compute(Call& call) const final;
  // Checks the inputs and sets the outputs' shapes. Unless the split is kWhole, it reads the data
  // of parameters and plans only.
  virtual void shape(Call& call) const = 0;
  // On the calling thread.
  virtual void run(const Call& call, Range range) const = 0;
  virtual void run_parallel(const Call& call, Range range) const;

 protected:
  // The work for one number of its inputs and outputs, where a copy is 1.
  virtual Index effort() const { return 1; }

 private:
  Split split_;
};

// An op that runs the step of a search as often as it likes. Its inputs that lie in the search's
// domain are the results of the latest step.
class DriverOp : public Op {
 public:
  using Op::Op;
  // Takes the values of Domain::given, the plan first.
  using StepFunction = FunctionRef<void(const std::vector<Value>&)>;

  void compute(Call& call) const final;
  virtual void drive(Call& call, StepFunction step) const = 0;
};

}  // namespace sampan

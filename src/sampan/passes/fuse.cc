#include <algorithm>
#include <map>

#include "sampan/ops/core/layer_norm.h"
#include "sampan/ops/core/matmul.h"
#include "sampan/passes/match.h"
#include "sampan/passes/passes.h"

namespace sampan {
namespace {

using ops::ElementwiseOp;
using ops::MatmulOp;

// One element-wise op made of several, added in the order in which they run.
class FusedElementwise {
 public:
  FusedElementwise(const Node& first, const Node& second) {
    for (const Node* node : {&first, &second}) {
      for (std::size_t i = 0; i < node->inputs.size(); ++i) {
        const int value = node->inputs[i];
        if (contains(first.outputs, value) || registers_.contains(value)) continue;
        registers_[value] = program_.inputs++;
        inputs_.push_back(value);
        broadcasts_.push_back(static_cast<const ElementwiseOp&>(*node->op).broadcasts()[i]);
      }
    }
    append(first);
    append(second);
  }

  bool fits() const {
    return program_.inputs + std::ssize(program_.code) <= ElementwiseProgram::kMaxRegisters;
  }

  void install(Graph& graph, int node, const std::vector<int>& outputs) {
    for (const int value : outputs) program_.outputs.push_back(registers_.at(value));
    graph.rewrite(node, std::make_unique<ElementwiseOp>(program_, broadcasts_), inputs_, outputs);
  }

 private:
  static bool contains(const std::vector<int>& values, int value) {
    return std::find(values.begin(), values.end(), value) != values.end();
  }

  void append(const Node& node) {
    const ElementwiseProgram& part = static_cast<const ElementwiseOp&>(*node.op).program();
    const int first = program_.inputs + static_cast<int>(program_.code.size());
    const auto moved = [&](int old) {
      if (old < 0) return old;
      return old < part.inputs ? registers_.at(node.inputs[old]) : first + old - part.inputs;
    };
    for (Instruction instruction : part.code) {
      for (int* operand : {&instruction.a, &instruction.b, &instruction.c})
        *operand = moved(*operand);
      program_.code.push_back(instruction);
    }
    for (std::size_t i = 0; i < node.outputs.size(); ++i) {
      registers_[node.outputs[i]] = moved(part.outputs[i]);
    }
  }

  ElementwiseProgram program_;
  std::vector<int> inputs_;
  std::vector<Broadcast> broadcasts_;
  std::map<int, int> registers_;  // by value
};

class Fuser {
 public:
  Fuser(Graph& graph, const Program& program)
      : graph_(graph), blocks_(graph.node_count()), places_(graph.node_count()) {
    list(program.forward);
    list(program.backward);
  }

  void run() {
    for (const auto rule :
         {&Fuser::matmul_with_sum, &Fuser::sum_with_layer_norm,
          &Fuser::elementwise_with_elementwise, &Fuser::matmul_with_elementwise}) {
      for (const int id : order_) {
        if (graph_.node(id).op) (this->*rule)(id);
      }
    }
  }

 private:
  void place(int node, const Block& block) {
    blocks_[node] = &block;
    places_[node] = order_.size();
    order_.push_back(node);
  }

  void list(const Block& block) {
    for (const Stage& stage : block) {
      if (!stage.loop) {
        place(stage.node, block);
        continue;
      }
      const Block& body = stage.loop->body;
      for (const int memory : stage.loop->memories) place(memory, body);
      list(body);
      if (stage.loop->driver != kNone) place(stage.loop->driver, body);
    }
  }

  template <class Kind>
  const Kind* op_of(int node) const {
    return graph_.node(node).op->template as<Kind>();
  }

  // The matmul whose result only that node reads, if it has no epilogue yet.
  const MatmulOp* private_matmul(int value, int reader) const {
    const int producer = graph_.producer(value);
    const auto* matmul = op_of<MatmulOp>(producer);
    const Type own = graph_.type(value);
    const Type result = graph_.type(graph_.node(reader).outputs[0]);
    const bool usable = matmul != nullptr && !matmul->has_epilogue() &&
                        has_one_reader(graph_, value) && blocks_[producer] == blocks_[reader] &&
                        own.layout == result.layout && own.width == result.width;
    return usable ? matmul : nullptr;
  }

  void matmul_with_sum(int id) {
    const auto* elementwise = op_of<ElementwiseOp>(id);
    if (elementwise == nullptr || !elementwise->is(Opcode::kAdd)) return;
    const Node sum = graph_.node(id);
    for (const int side : {1, 0}) {
      if (private_matmul(sum.inputs[side], id) == nullptr) continue;
      const int producer = graph_.producer(sum.inputs[side]);
      Node matmul = graph_.node(producer);
      const Broadcast broadcast = elementwise->broadcasts()[1 - side];
      int& free =
          matmul.inputs[broadcast == Broadcast::kFull ? MatmulOp::kAddend : MatmulOp::kBias];
      if (free != kNone || (broadcast != Broadcast::kFull && broadcast != Broadcast::kPerColumn))
        continue;
      free = sum.inputs[1 - side];
      graph_.remove(producer);
      graph_.rewrite(id, matmul.op, matmul.inputs, sum.outputs);
      return;
    }
  }

  void sum_with_layer_norm(int id) {
    using Norm = ops::NormalizesRows;
    if (op_of<Norm>(id) == nullptr) return;
    Node norm = graph_.node(id);
    const int producer = graph_.producer(norm.inputs[Norm::kX]);
    const auto* sum = op_of<ElementwiseOp>(producer);
    if (sum == nullptr || !sum->is(Opcode::kAdd) || blocks_[producer] != blocks_[id] ||
        !has_one_reader(graph_, norm.inputs[Norm::kX]) ||
        std::ranges::count(sum->broadcasts(), Broadcast::kFull) != 2) {
      return;
    }
    norm.inputs[Norm::kX] = graph_.node(producer).inputs[0];
    norm.inputs[Norm::kAddend] = graph_.node(producer).inputs[1];
    graph_.rewrite(id, norm.op, norm.inputs, norm.outputs);
    graph_.remove(producer);
  }

  void matmul_with_elementwise(int id) {
    const auto* elementwise = op_of<ElementwiseOp>(id);
    const Node node = graph_.node(id);
    if (elementwise == nullptr || node.inputs.size() != 1 || node.outputs.size() != 1 ||
        !elementwise->may_overwrite(0, 0)) {
      return;
    }
    const MatmulOp* matmul = private_matmul(node.inputs[0], id);
    if (matmul == nullptr) return;
    const int producer = graph_.producer(node.inputs[0]);
    graph_.rewrite(id, std::make_unique<MatmulOp>(matmul->transposed(), elementwise->program()),
                   graph_.node(producer).inputs, node.outputs);
    graph_.remove(producer);
  }

  void elementwise_with_elementwise(int id) {
    if (op_of<ElementwiseOp>(id) == nullptr) return;
    for (std::size_t i = 0; i < graph_.node(id).inputs.size();) {
      i = absorb(graph_.producer(graph_.node(id).inputs[i]), id) ? 0 : i + 1;
    }
  }

  // Whether `first` can wait for `second`, because nothing between them reads it.
  bool can_wait(int first, int second) const {
    const auto late = [&](int reader) {
      return places_[reader] >= places_[second] ||
             (graph_.node(reader).op->traits().memory && blocks_[reader] == blocks_[second]);
    };
    const std::vector<int>& outputs = graph_.node(first).outputs;
    return std::all_of(outputs.begin(), outputs.end(), [&](int value) {
      return std::all_of(graph_.readers(value).begin(), graph_.readers(value).end(), late);
    });
  }

  // Whether `second` can run as early as `first`.
  bool can_hurry(int first, int second) const {
    const std::vector<int>& inputs = graph_.node(second).inputs;
    return std::all_of(inputs.begin(), inputs.end(), [&](int value) {
      const int producer = graph_.producer(value);
      return producer == first || places_[producer] < places_[first];
    });
  }

  bool absorb(int first, int second) {
    if (op_of<ElementwiseOp>(first) == nullptr || blocks_[first] != blocks_[second]) return false;
    const Node early = graph_.node(first);
    const Node late = graph_.node(second);
    const Type a = graph_.type(early.outputs[0]);
    const Type b = graph_.type(late.outputs[0]);
    if (a.domain != b.domain || a.width != b.width ||
        (a.domain != kGlobal && a.layout != b.layout)) {
      return false;
    }
    const bool waits = can_wait(first, second);
    FusedElementwise joined(early, late);
    if (!joined.fits() || (!waits && !can_hurry(first, second))) return false;

    std::vector<int> outputs = early.outputs;
    std::erase_if(outputs, [&](int value) {
      const std::vector<int>& readers = graph_.readers(value);
      return std::count(readers.begin(), readers.end(), second) == std::ssize(readers);
    });
    outputs.insert(outputs.end(), late.outputs.begin(), late.outputs.end());
    if (!waits) places_[second] = places_[first];
    graph_.remove(first);
    joined.install(graph_, second, outputs);
    return true;
  }

  Graph& graph_;
  std::vector<int> order_;
  // By node.
  std::vector<const Block*> blocks_;
  std::vector<std::size_t> places_;
};

}  // namespace

void fuse(Graph& graph, const Program& program) { Fuser(graph, program).run(); }

}  // namespace sampan

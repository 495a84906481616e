#include "sampan/ops/image/chain.h"

#include <array>
#include <bit>

#include "sampan/ops/core/elementwise.h"

namespace sampan::ops {
namespace {

class ElementwiseChunks final : public ChunkKernel {
 public:
  ElementwiseChunks(const Call& call, const ElementwiseOp& op)
      : kernels_(*call.backend().elementwise), program_(op.program()), width_(call.out().width) {
    for (int i = 0; i < program_.inputs; ++i) {
      const Broadcast broadcast = op.broadcasts()[i];
      operands_[i] = {broadcast == Broadcast::kFull ? nullptr : call.in(i).row(0), broadcast};
    }
  }

  void run(const Chunk& chunk) const override {
    Operands operands = operands_;
    for (int i = 0, next = 0; i < program_.inputs; ++i) {
      if (operands[i].broadcast == Broadcast::kFull) operands[i].data = chunk.in[next++];
    }
    kernels_.run(program_, std::span(operands).first(program_.inputs),
                 {chunk.out, program_.outputs.size()}, chunk.samples, width_);
  }

 private:
  using Operands = std::array<Operand, ElementwiseProgram::kMaxRegisters>;

  const ElementwiseKernels& kernels_;
  const ElementwiseProgram& program_;
  Index width_;
  Operands operands_;
};

}  // namespace

std::optional<ChainTraits> chain_traits(const Op& op) {
  if (const auto* chainable = op.as<Chainable>()) return chainable->chain_traits();
  const auto* elementwise = op.as<ElementwiseOp>();
  if (elementwise == nullptr) return std::nullopt;
  ChainTraits traits{.inputs = 0};
  for (int i = 0; i < elementwise->program().inputs; ++i) {
    if (elementwise->broadcasts()[i] == Broadcast::kPerRow) return std::nullopt;
    if (elementwise->broadcasts()[i] == Broadcast::kFull) traits.inputs |= input_bit(i);
  }
  return traits;
}

std::optional<ChainTraits> chain_traits(const Graph& graph, const Node& node) {
  const std::optional<ChainTraits> traits = chain_traits(*node.op);
  if (!traits || traits->inputs == 0 || traits->weights > kMostChainWeights) return std::nullopt;
  // A convolution's input 1 is its filters, which may differ from row to row.
  if (traits->weights > 0 && graph.type(node.inputs[1]).domain != kGlobal) return std::nullopt;
  const int layout = graph.type(first_chained_input(node, *traits)).layout;
  for (int i = 0; i < std::ssize(node.inputs); ++i) {
    if (!traits->takes_rows(i)) continue;
    const Type type = graph.type(node.inputs[i]);
    if (type.kind != Kind::kDense || type.domain != kBatch || type.layout != layout) {
      return std::nullopt;
    }
  }
  return traits;
}

void shape_in_chain(Call& call) {
  if (const auto* chainable = call.node->op->as<Chainable>()) {
    chainable->shape(call);
  } else {
    op_as<ElementwiseOp>(*call.node)->shape(call);
  }
}

std::unique_ptr<ChunkKernel> chunk_kernel(const Call& call) {
  if (const auto* chainable = call.node->op->as<Chainable>()) return chainable->chunk_kernel(call);
  return std::make_unique<ElementwiseChunks>(call, *op_as<ElementwiseOp>(*call.node));
}

int first_chained_input(const Node& node, const ChainTraits& traits) {
  return node.inputs[std::countr_zero(traits.inputs)];
}

}  // namespace sampan::ops

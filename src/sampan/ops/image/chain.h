#pragma once

#include <memory>
#include <optional>

#include "sampan/backend/chunk.h"
#include "sampan/graph/op.h"

// Ops that the CPU can run in a chain: a few rows at a time through all of them.

namespace sampan::ops {

// The numbers in the filters of a chain, which must stay in cache beside its rows.
constexpr Index kMostChainWeights = Index{160} << 10;

struct ChainTraits {
  unsigned inputs = input_bit(0);  // a mask of those that it reads row by row
  bool sums = false;               // its outputs are sums over all rows, rather than rows
  Index weights = 0;               // 0 unless it convolves

  bool takes_rows(int input) const { return input < 32 && (inputs & input_bit(input)) != 0; }
};

class Chainable {
 public:
  virtual ChainTraits chain_traits() const = 0;
  // Checks the inputs and sets the outputs' shapes.
  virtual void shape(Call& call) const = 0;
  // Sums have their memory by now, but rows may never get any.
  virtual std::unique_ptr<ChunkKernel> chunk_kernel(const Call& call) const = 0;

 protected:
  ~Chainable() = default;
};

// These serve Chainable ops, and also element-wise ones.
std::optional<ChainTraits> chain_traits(const Op& op);
// Nothing if the node cannot be in a chain.
std::optional<ChainTraits> chain_traits(const Graph& graph, const Node& node);
void shape_in_chain(Call& call);
std::unique_ptr<ChunkKernel> chunk_kernel(const Call& call);

// The first value that the node reads row by row.
int first_chained_input(const Node& node, const ChainTraits& traits);

}  // namespace sampan::ops

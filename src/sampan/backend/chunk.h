#pragma once

#include "sampan/base/types.h"

namespace sampan {

// A few samples of a batch, which one thread takes through several kernels while they are in cache.
struct Chunk {
  Index samples = 0;
  // The chunk's rows of each of the kernel's inputs and outputs that have samples.
  const Real* const* in = nullptr;
  Real* const* out = nullptr;
  Real* scratch = nullptr;
  // The batch is cut into parts, each with sums of its own. A part's chunks come in order.
  Index part = 0;
  bool first = false;  // of its part
};

// A kernel that is prepared once for a batch, and then takes it chunk by chunk. Only the CPU has
// them.
class ChunkKernel {
 public:
  virtual ~ChunkKernel() = default;

  virtual Index scratch_size() const { return 0; }
  // No part is empty.
  virtual void begin(Index /*parts*/) {}
  // On the calling thread, while others run other parts.
  virtual void run(const Chunk& chunk) const = 0;
  // Adds up the parts' sums. Parallel.
  virtual void finish() {}
};

}  // namespace sampan

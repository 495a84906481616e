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
  // The batch is cut into parts, each with sums of its own. One thread runs a part's chunks.
  Index part = 0;
  bool first = false;  // of its part
};

// How threads can share one chunk, when there are too few samples to give each its own.
struct Division {
  enum class By : char { kNothing, kLines, kChannels };

  By by = By::kNothing;
  Index units = 0;
  Index cost = 0;  // of each, as for parallel_ranges
  // Each unit of the output reads only that unit of the input.
  bool in_step = false;
};

// A kernel that is prepared once for a batch, and then takes it chunk by chunk. Only the CPU has
// them.
class ChunkKernel {
 public:
  virtual ~ChunkKernel() = default;

  virtual Index scratch_size() const { return 0; }
  // Each part then gets at least one chunk.
  virtual void begin(Index /*parts*/) {}
  // On the calling thread, while others run other parts.
  virtual void run(const Chunk& chunk) const = 0;
  // Adds up the parts' sums. Parallel.
  virtual void finish() {}

  // These take a whole batch that has no sums, and need no scratch memory. `before` is how the
  // input is divided.
  virtual Division divide(Index /*samples*/, Index /*threads*/, Division::By /*before*/) const {
    return {};
  }
  virtual void run_units(const Chunk& /*chunk*/, Division::By /*by*/, Range /*units*/) const {}
  // For a division by nothing.
  virtual void run_parallel(const Chunk& chunk) const { run(chunk); }
};

}  // namespace sampan

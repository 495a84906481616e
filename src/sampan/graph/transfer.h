#pragma once

// Between a GPU and the host. Only the reals of dense values and row sets ever lie on a GPU.

#include "sampan/backend/accelerator.h"
#include "sampan/graph/call.h"

namespace sampan {

// The value itself if it lies there already. A null GPU is the host.
Value moved_to(const Accelerator* gpu, const Value& value);
inline Value to_host(const Value& value) { return moved_to(nullptr, value); }

// Runs the call's op on the CPU, with copies of the inputs that it reads. Its outputs stay there.
void compute_on_host(Call& call);

// The replicas that share a batch, as one of them sees the others.
class Communicator {
 public:
  // Sets the numbers to their sums over all replicas, each of which must call it in turn.
  virtual void sum(std::span<double> numbers) = 0;

 protected:
  ~Communicator() = default;
};

}  // namespace sampan

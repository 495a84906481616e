#pragma once

// Several GPUs, each of which takes some of a batch's samples.

#include <vector>

#include "sampan/base/function_ref.h"
#include "sampan/graph/transfer.h"

namespace sampan {

// Calls work(0) here, and each other member's on a thread of its own. A member that fails releases
// those that wait for it, and the failure of the lowest one is rethrown.
void run_replicas(int members, FunctionRef<void(int member, Communicator& communicator)> work);

// The sum, on the first GPU, of a gradient from each. A term that lies on the host may stay there.
Value sum_over_gpus(const std::vector<const Accelerator*>& gpus, std::vector<Value> terms);

}  // namespace sampan

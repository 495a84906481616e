#pragma once

#include <span>
#include <vector>

#include "sampan/runtime/network.h"

namespace sampan {

// The outputs of Network::forward for each batch, on the CPU. Each thread takes one batch after
// another through the whole network, so its values stay in its own cache and no thread waits for
// another. The batches are begun in order, so the longest should come first.
std::vector<std::vector<LayerResult>> forward_in_streams(const Network& network,
                                                         const Request& request,
                                                         std::span<const Batch> batches,
                                                         const ParameterSet& parameters,
                                                         const RunOptions& options);

}  // namespace sampan

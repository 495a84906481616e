#pragma once

#include <span>
#include <string>
#include <vector>

#include "sampan/runtime/network.h"

namespace sampan {

// A NaN shows in real results, but an id that was chosen among NaNs looks like any other. If there
// are ids among the outputs, this gives a warning for each data layer that has a NaN.
std::vector<std::string> hidden_nan_warnings(const Batch& batch,
                                             std::span<const LayerResult> outputs);

}  // namespace sampan

#pragma once

#include <span>
#include <vector>

#include "sampan/capi/argument.h"
#include "sampan/runtime/network.h"

namespace sampan::capi {

// Checks a slot for each of these data layers, and copies them, so that the caller may reuse its
// memory at once. Empty slots are left out.
Batch read_batch(std::span<const LayerSpec* const> inputs, const std::vector<Argument>& slots);

}  // namespace sampan::capi

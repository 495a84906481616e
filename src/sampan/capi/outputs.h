#pragma once

#include "sampan/capi/argument.h"
#include "sampan/runtime/network.h"

namespace sampan::capi {

// A copy of a layer's result. Its value, ids and prob are the fields that `infer` gives in Python.
Argument output_slot(const LayerResult& result);

}  // namespace sampan::capi

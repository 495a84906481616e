#pragma once

#include "sampan/capi/argument.h"
#include "sampan/runtime/network.h"

namespace sampan::capi {

// A copy of a layer's result. Its value, ids and prob are the fields that `infer` gives in Python.
Argument output_slot(const LayerResult& result);

// The same for the tokens of a beam search that returns up to that many results for each sample.
Argument generation_slot(const LayerResult& result, Index results_per_sample);

}  // namespace sampan::capi

#pragma once

#include <vector>

#include "sampan/layers/layer.h"

namespace sampan {

// What an evaluator is given, from its inputs as they are in the batch's domain.
std::vector<LayerOutput> evaluator_inputs(const Layer& evaluator, std::vector<LayerOutput> inputs);

}  // namespace sampan

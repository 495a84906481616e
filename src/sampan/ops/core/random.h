#pragma once

#include <string_view>
#include <vector>

#include "sampan/graph/call.h"

// Draws depend on the run's key, the layer's name, the sample, the step and the row alone.

namespace sampan::ops {

// Zeroes each number with probability `rate`, and leaves the others as they are.
Var dropout(Var x, Real rate, std::string_view layer);
// For each row, a column drawn with the row's numbers as probabilities.
Var sample_ids(Var probabilities, std::string_view layer);

// The key for the draws of that row of that sample.
RandomKey row_key(const Call& call, RandomKey layer, const Structure& structure, Index sample,
                  Index row);
// Those of all the rows of these samples.
std::vector<RandomKey> row_keys(const Call& call, RandomKey layer, const Structure& structure,
                                Range samples);

// The type of dropout. Its input 1 gives the structure, which the keys follow.
struct Dropout {};

}  // namespace sampan::ops

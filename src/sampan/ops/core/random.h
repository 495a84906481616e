#pragma once

#include <string_view>
#include <vector>

#include "sampan/backend/rows.h"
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

// Those of all the rows of some samples.
class SampleKeys {
 public:
  SampleKeys(const Call& call, RandomKey layer, const Structure& structure, Range samples);

  RowKeys rows() const { return {layer_, samples_, origins_.data()}; }

 private:
  RandomKey layer_;
  Segments samples_;
  std::vector<RandomKey> origins_;
};

// The type of dropout. Its input 1 gives the structure, which the keys follow.
struct Dropout {};

}  // namespace sampan::ops

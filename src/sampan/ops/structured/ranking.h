#pragma once

#include <vector>

#include "sampan/graph/graph.h"

// Costs that compare the items of a list, or the paths of a search.

namespace sampan::ops {

// At every row, the NDCG of its sample's `top` highest scores. The gradient is LambdaRank's, over
// the pairs that include one of the `most_trained` most relevant items (-1 for all), and is not the
// derivative of that value.
Var lambda_rank(Var scores, Var relevances, Index top, Index most_trained);

struct SearchStage {
  Var scores;    // after the first stage, a sub-sequence for each candidate of the stage before
  Var selected;  // a row of positions for each innermost sequence
  Var gold;      // an id for each sample
};

// For each sample, -ln of the gold path's softmax among the paths of the last stage, or of the one
// where it is not selected. 0 if the sample has no scores.
Var beam_cross_entropy(const std::vector<SearchStage>& stages);

}  // namespace sampan::ops

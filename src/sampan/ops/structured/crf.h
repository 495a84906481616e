#pragma once

#include <vector>

#include "sampan/backend/crf.h"
#include "sampan/graph/graph.h"

// A linear-chain conditional random field over K tags. `weights` is [K + 2][K]: the scores of the
// first tag, those of the last, and in row 2 + i those of the tag that follows tag i.

namespace sampan::ops {

// For each sample, the negative log-likelihood of its labels; 0 for an empty one.
Var crf_cost(Var scores, Var labels, Var weights);

// Each is empty, or has 0 for what is forbidden.
struct CrfConstraints {
  std::vector<Index> allowed;  // [K][K] transitions
  std::vector<Index> first;    // [K]
  std::vector<Index> last;     // [K]
};

// Ids: each sample's best path.
Var crf_best_path(Var scores, Var weights, CrfConstraints constraints);
// Width 1: 1 where the path differs from the labels, else 0.
Var crf_mistakes(Var path, Var labels, Index tags);

}  // namespace sampan::ops

#pragma once

#include <vector>

#include "sampan/backend/crf.h"
#include "sampan/graph/graph.h"

// A linear-chain conditional random field over K tags. `weights` is [K + 2][K]: the scores of the
// first tag, those of the last, and in row 2 + i those of the tag that follows tag i.

namespace sampan::ops {

// For each sample, the negative log-likelihood of its labels; 0 for an empty one.
Var crf_cost(Var scores, Var labels, Var weights);
// Ids: each sample's best path. `allowed` is empty or [K][K], with 0 for a forbidden transition.
Var crf_best_path(Var scores, Var weights, std::vector<Index> allowed);
// Width 1: 1 where the path differs from the labels, else 0.
Var crf_mistakes(Var path, Var labels, Index tags);

}  // namespace sampan::ops

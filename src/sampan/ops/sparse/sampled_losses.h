#pragma once

#include <string_view>
#include <vector>

#include "sampan/backend/elementwise.h"
#include "sampan/ops/sparse/selective_fc.h"

// Costs over very many classes, which score only a few for each row.

namespace sampan::ops {

// The layer has a column for each of the classes - 1 inner nodes of a binary tree.
Var hierarchical_sigmoid(const WideLayer& layer, Var labels, Index classes);

struct Noise {
  Index classes = 1;
  Index draws = 1;
  // One for each class; empty if all are equal.
  std::vector<double> probabilities;
};

// `labels` are ids or sparse rows. `name` is the layer's, which decides the draws.
Var noise_contrastive(const WideLayer& layer, Var labels, Noise noise, Activation activation,
                      std::string_view name);

}  // namespace sampan::ops

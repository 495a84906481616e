#pragma once

#include <memory>
#include <optional>
#include <string>

#include "sampan/backend/elementwise.h"
#include "sampan/graph/op.h"

// Batch normalisation of plain vectors or channels-last images.

namespace sampan::ops {

// Each is one row, with a number for each channel.
struct Moments {
  Var mean;
  Var variance;
};

// The parameters that follow a batch's moments, and the share of them that each batch leaves.
struct MovingAverages {
  std::string mean;
  std::string variance;
  Real fraction = 0;
};

// Over all rows and pixels, with the biased variance; inside a group, of each step. A batch with
// any rows also asks for a step of the averages.
Moments batch_moments(Var x, Index channels, MovingAverages averages);

// scale * (x - mean) / sqrt(max(variance, 0) + epsilon) + shift. The shift is optional. The moments
// are x's own, and the gradient passes through them; or they are parameters, and get none.
Var normalize(Var x, Moments moments, Var scale, Var shift, Real epsilon);

// An op that is `op` followed by the activation, or null unless `op` is a normalisation that can
// take it on.
std::shared_ptr<const Op> normalize_and_activate(const Op& op, Activation activation);

bool is_normalization(const Op& op);

// Whether the node gives the gradient of x through x's own moments.
bool can_split_normalize_gradient(const Node& node);
// For the CPU: leaves such a node only its sums over the batch, and returns a new node that gives
// the gradient of x from those.
int split_normalize_gradient(Graph& graph, int node);

// Nothing unless `op` is a normalisation by parameters, with no activation.
std::optional<Real> epsilon_of_fixed_normalization(const Op& op);

}  // namespace sampan::ops

#pragma once

#include <functional>
#include <vector>

#include "sampan/graph/graph.h"

// A wide layer, computed at only the columns that sparse rows list. The work follows the number of
// their entries, and the weights' gradients are row sets.

namespace sampan::ops {

// Column c scores the sum of inputs[i] . weights[i][c], plus bias[c]. The bias is optional.
struct WideLayer {
  std::vector<Var> inputs;
  std::vector<Var> weights;
  Var bias;
};

// The scores of each row's columns, in their order. Every row must list equally many.
Var selected_scores(const WideLayer& layer, Var chosen);
// The reverse of that choice: rows as wide as `chosen`, with zeros elsewhere. It has no gradient.
Var scatter_selected(Var x, Var chosen);

struct Loss {
  Real value = 0;
  Real slope = 0;
};
// Of a column's score and of the number that the sparse row holds for it.
using LossFunction = std::function<Loss(Real score, Real number)>;

// Width 1: the sum of the losses of each row's columns.
Var selected_loss(const WideLayer& layer, Var chosen, LossFunction loss);

}  // namespace sampan::ops

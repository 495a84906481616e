#pragma once

#include "sampan/ops/image/batch_norm.h"

namespace sampan::ops {

struct FoldedFilters {
  Var filters;
  Var bias;
};

// The filters and bias of one convolution that equals the given one followed by normalize(). All
// inputs are parameters; `bias` and `shift` are optional. The results, with their packed forms, are
// kept from run to run until one of those parameters is written. They have no gradient.
FoldedFilters fold_filters(Var filters, Var bias, Moments moments, Var scale, Var shift,
                           Real epsilon);
bool folds_filters(const Op& op);

}  // namespace sampan::ops

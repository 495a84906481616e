#pragma once

#include "sampan/graph/value.h"
#include "sampan/layers/description.h"

namespace sampan {

// The gradient with the parameter's own rows and width; a row set with no rows if `given` is null.
// Throws ModelError if it does not fit the parameter.
Value shaped_gradient(const ParameterSpec& spec, const Value* given);

// The largest magnitude among the items; infinity if one is NaN.
double largest_of(const Array<Real>& items);

// The L2 norm of finite items, none larger than `largest`. Their squares may be beyond Real.
double norm_of(const Array<Real>& items, double largest);

}  // namespace sampan

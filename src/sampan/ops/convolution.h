#pragma once

#include "sampan/ops/sliding.h"

namespace sampan::ops {

// The cross-correlation of channels-last images with `count` filters, plus an optional bias for
// each. The filters are a parameter, or else have a row for each row of x. They are laid out as
// [count][channels / groups][taps], or for a transposed window as [channels][count / groups][taps].
Var convolution(Var x, Var filters, Var bias, const Sliding& sliding, Index count, Index groups);

}  // namespace sampan::ops

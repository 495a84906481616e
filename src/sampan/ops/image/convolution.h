#pragma once

#include <memory>

#include "sampan/ops/image/sliding.h"

namespace sampan::ops {

// The cross-correlation of channels-last images with `count` filters, plus an optional bias for
// each. The filters are a parameter, or else have a row for each row of x. They are laid out as
// [count][channels / groups][kernel size], or for a transposed window as [channels][count /
// groups][kernel size].
Var convolution(Var x, Var filters, Var bias, const Sliding& sliding, Index count, Index groups);

// The number of filters if `op` is a convolution that is not transposed and has no ReLU; or 0.
Index plain_filter_count(const Op& op);
// Such an op, followed by a ReLU. It has no gradient.
std::shared_ptr<const Op> convolution_with_relu(const Op& op);

}  // namespace sampan::ops

#pragma once

#include "sampan/runtime/network.h"

namespace sampan {

// The most results that a sample gets if the layer gives a beam search's tokens, or else 0.
Index results_per_sample(const Description& description, std::string_view layer);

// The tokens of a search in the classic layout; with `most` of 0, any result as it is.
// prob has `most` scores for each sample, and minus infinity where it has fewer results. With one
// result the ids are its tokens. With more, each is a sub-sequence of its length, its tokens and
// -1, and in the value -1 follows each.
LayerResult classic_layout(const LayerResult& result, Index most);

}  // namespace sampan

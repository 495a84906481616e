#pragma once

#include "sampan/graph/graph.h"

// Ops along sequences. An empty segment of rows gives zeros.

namespace sampan::ops {

// How a sequence is cut into the segments of rows that are each reduced to one.
struct Grouping {
  enum class By : char { kSample, kPart, kWindow };
  By by = By::kSample;
  Index stride = 0;
  bool short_window_first = false;
};

Var sum_pool(Var x, Grouping grouping);
// Width 1: the number of rows in each segment, to the given power; 0 for an empty segment.
Var segment_lengths(Var x, Grouping grouping, double exponent);
Var max_pool(Var x, Grouping grouping);
// The number, within the batch, of the row that has each maximum.
Var max_pool_rows(Var x, Grouping grouping);
Var first_row(Var x, Grouping grouping);
Var last_row(Var x, Grouping grouping);
// Copies each row of x over its segment of `like`.
Var expand(Var x, Var like, Grouping grouping);

// In each sample, the rows of a and then those of b.
Var concat_sequences(Var a, Var b);
// For each row t, the rows t + start ... t + start + length - 1 side by side. Those outside the
// sequence are zeros, or else rows of `padding`, the ones before the start first.
Var context_window(Var x, Index start, Index length, Var padding = {});

// The type of sum_pool when its segments are whole samples.
struct SumSamples {};

}  // namespace sampan::ops

#pragma once

// Reductions whose order depends on the sizes alone.

#include <optional>

#include "sampan/backend/cuda/kernels/launch.h"

namespace sampan::cuda {

// What can be reduced: each starts as its identity, and joins others with add().
struct Sum {
  double value = 0;

  constexpr void add(Sum other) { value += other.value; }
};

struct TwoSums {
  double first = 0;
  double second = 0;

  constexpr void add(TwoSums other) {
    first += other.first;
    second += other.second;
  }
};

// The maximum and the lowest place that has it, where a NaN wins. Of nothing, 0 and -1.
struct FirstMax {
  Real value = 0;
  Index place = -1;

  SAMPAN_SHARED void add(FirstMax other) {
    if (other.place < 0) return;
    if (place < 0 || scalar::beats(other.value, value) ||
        (other.place < place && !scalar::beats(value, other.value))) {
      *this = other;
    }
  }
};

// The most partial results that one thread joins.
constexpr Index kFanIn = 32;

// How many threads share each of `results` reductions.
inline Index shards_for(Index results, Index longest, Index width) {
  constexpr Index kThreadsToFillGpu = Index{1} << 17;
  constexpr Index kLeastItemsOfThread = 16;
  // Neighbouring threads should read neighbouring items: other columns, or else other lanes.
  const Index wanted = std::max(kThreadsToFillGpu / results, kFanIn / width);
  return std::max<Index>(1, std::min(wanted, longest / kLeastItemsOfThread));
}

// Partial results are [segments][lanes][width]. Leaves their totals in the first kFanIn lanes.
template <class Total>
void fold_lanes(View<Total> partials, Index segments, Index lanes, Index width) {
  for (Index left = lanes; left > kFanIn;) {
    const Index kept = std::max(divide_up(left, kFanIn), kFanIn);
    launch(segments * kept, width, [=] SAMPAN_SHARED(Index row, Index column) {
      const Index first = row / kept * lanes;
      Total total;
      for (Index lane = row % kept; lane < left; lane += kept) {
        total.add(partials[((first + lane) * width) + column]);
      }
      partials[((first + (row % kept)) * width) + column] = total;
    });
    left = kept;
  }
}

// For each segment and each of `width` columns, joins term(segment, item, column) over the
// segment's items and calls finish(segment, column, total).
template <class Total, class Term, class Finish>
void reduce(DeviceSegments segments, Index width, Term term, Finish finish) {
  if (segments.count * width == 0) return;
  const Index lanes = shards_for(segments.count * width, segments.longest, width);
  std::optional<Scratch<Total>> scratch;
  const View<Total> partials =
      lanes > 1 ? scratch.emplace(segments.count * lanes * width).view() : View<Total>();
  launch(segments.count * lanes, width, [=] SAMPAN_SHARED(Index row, Index column) {
    const Index segment = row / lanes;
    const Index end = segments.end(segment);
    Total total;
    for (Index item = segments.begin(segment) + (row % lanes); item < end; item += lanes) {
      total.add(term(segment, item, column));
    }
    if (lanes == 1) {
      finish(segment, column, total);
    } else {
      partials[(row * width) + column] = total;
    }
  });
  if (lanes == 1) return;
  fold_lanes(partials, segments.count, lanes, width);
  launch(segments.count, width, [=] SAMPAN_SHARED(Index segment, Index column) {
    Total total;
    for (Index lane = 0; lane < lanes && lane < kFanIn; ++lane) {
      total.add(partials[(((segment * lanes) + lane) * width) + column]);
    }
    finish(segment, column, total);
  });
}

}  // namespace sampan::cuda

#pragma once

// Reductions whose order depends on the sizes alone.

#include <optional>

#include "sampan/backend/cuda/kernels/block.h"
#include "sampan/backend/cuda/kernels/segments.h"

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

// A NaN wins.
struct Largest {
  Real value = -kInfinity;

  SAMPAN_SHARED void add(Largest other) {
    if (scalar::beats(other.value, value)) value = other.value;
  }
};

struct Extent {
  double squares = 0;
  Real largest = 0;  // of the magnitudes; infinite for a NaN

  SAMPAN_SHARED static Extent of(Real item) {
    return {static_cast<double>(item) * item, std::isnan(item) ? kInfinity : std::abs(item)};
  }
  constexpr void add(Extent other) {
    squares += other.squares;
    largest = scalar::at_least(largest, other.largest);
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

// A block takes `across` neighbouring results, each with `down` threads, and one shard of their
// items.
struct ReductionPlan {
  int across = 0;
  int down = 0;
  Index tiles = 0;
  Index shards = 1;

  ReductionPlan(Index results, Index longest, Index width) {
    constexpr Index kBlocksToFillGpu = 1024;
    constexpr Index kLeastItemsOfThread = 4;
    const auto rounded_up = [](Index count, Index most) {
      return static_cast<int>(std::bit_ceil<std::size_t>(std::clamp<Index>(count, 1, most)));
    };
    // Neighbouring threads should read neighbouring items: other columns, or else other lanes.
    down = rounded_up(divide_up(longest, kLeastItemsOfThread), kThreads / rounded_up(width, kWarp));
    across = kThreads / down;
    tiles = divide_up(results, across);
    shards = std::max<Index>(
        1, std::min(kBlocksToFillGpu / tiles, longest / (2 * kLeastItemsOfThread * down)));
  }
};

// With several shards it writes `partials`, as [results][shards], and else it calls finish.
template <class Total, class Term, class Finish>
void reduce_shards(ReductionPlan plan, DeviceSegments segments, Index width, Term term,
                   Finish finish, View<Total> partials) {
  static_assert(sizeof(Total) <= kTotalBytes);
  const Index results = segments.count * width;
  launch_blocks(plan.tiles * plan.shards, {}, [=] SAMPAN_SHARED(const Block& block) {
    const Index first = block.number() % plan.tiles * plan.across;
    const Index shard = block.number() / plan.tiles;
    const View<Total> totals = block.shared<Total>();
    block.each(plan.across * plan.down, [&](int t) {
      const Index result = first + (t % plan.across);
      Total total;
      if (result < results) {
        const Index segment = result / width;
        const Index column = result % width;
        const Index end = segments.end(segment);
        SAMPAN_UNROLL
        for (Index item = segments.begin(segment) + (shard * plan.down) + (t / plan.across);
             item < end; item += plan.shards * plan.down) {
          total.add(term(segment, item, column));
        }
      }
      totals[t] = total;
    });
    if (plan.down > kFanIn) block.fold(totals, plan.down, kFanIn, plan.across);
    block.each(static_cast<int>(least<Index>(plan.across, results - first)), [&](int t) {
      Total total;
      for (int lane = 0; lane < least(plan.down, kFanIn); ++lane)
        total.add(totals[(lane * plan.across) + t]);
      if (plan.shards == 1) {
        finish((first + t) / width, (first + t) % width, total);
      } else {
        partials[((first + t) * plan.shards) + shard] = total;
      }
    });
  });
}

// For each segment and each of `width` columns, joins term(segment, item, column) over the
// segment's items and calls finish(segment, column, total). It takes two launches at most.
template <class Total, class Term, class Finish>
void reduce(DeviceSegments segments, Index width, Term term, Finish finish) {
  const Index results = segments.count * width;
  if (results == 0) return;
  const ReductionPlan plan(results, segments.longest, width);
  const Index shards = plan.shards;
  std::optional<Scratch<Total>> scratch;
  const View<Total> partials =
      shards > 1 ? scratch.emplace(results * shards).view() : View<Total>();
  reduce_shards<Total>(plan, segments, width, term, finish, partials);
  if (shards == 1) return;
  launch_blocks(results, block_for(shards), [=] SAMPAN_SHARED(const Block& block) {
    const Index result = block.number();
    const auto total =
        block.reduce<Total>(shards, [&](Index i) { return partials[(result * shards) + i]; });
    block.each(1, [&](int) { finish(result / width, result % width, total); });
  });
}

}  // namespace sampan::cuda

#pragma once

// How kernels are written: functors of one index, which Thrust runs on the work stream.

#include <thrust/execution_policy.h>
#include <thrust/for_each.h>
#include <thrust/iterator/counting_iterator.h>

#include <algorithm>
#include <limits>
#include <vector>

#include "sampan/backend/cuda/driver.h"
#include "sampan/backend/cuda/gpu.h"
#include "sampan/backend/rows.h"
#include "sampan/base/error.h"

namespace sampan::cuda {

constexpr Real kInfinity = std::numeric_limits<Real>::infinity();

// Queues work(i) for every i below `count`, in no particular order.
template <class Work>
void launch(Index count, Work work) {
  if (count <= 0) return;
  selected_gpu();
  const thrust::counting_iterator<Index> first(0);
#ifdef SAMPAN_CUDA_HOST
  // Backwards, so that a kernel that counts on the natural order fails its test.
  driver::enqueue([=] {
    thrust::for_each_n(thrust::host, first, count, [&](Index i) { work(count - 1 - i); });
  });
#else
  try {
    thrust::for_each_n(thrust::cuda::par_nosync.on(driver::work_stream()), first, count, work);
  } catch (const thrust::system_error& error) {
    throw Error(text("a GPU kernel could not start: ", error.what()));
  }
#endif
}

// Queues work(row, column).
template <class Work>
void launch(Index rows, Index width, Work work) {
  launch(rows * width, [=] SAMPAN_SHARED(Index i) { work(i / width, i % width); });
}

inline void fill(Out items, Index count, Real item) {
  launch(count, [=] SAMPAN_SHARED(Index i) { items[i] = item; });
}

// Turns into the pointer that a kernel table wants, for a function that takes views in place of
// device addresses.
template <auto kFunction>
struct Entry {
  template <class Result, class... Arguments>
  using Pointer = Result (*)(Arguments...);

  template <class Result, class... Arguments>
  static Result call(Arguments... arguments) {
    return kFunction(arguments...);
  }

  template <class Result, class... Arguments>
  operator Pointer<Result, Arguments...>() const {
    return &call<Result, Arguments...>;
  }
};

// Consecutive ranges of items from 0 on: of equal lengths, or else with `starts`.
struct DeviceSegments {
  Index count = 0;
  Index longest = 0;
  Ids starts;

  constexpr Index begin(Index segment) const {
    return starts == nullptr ? segment * longest : starts[segment];
  }
  constexpr Index end(Index segment) const { return begin(segment + 1); }
  constexpr Index length(Index segment) const { return end(segment) - begin(segment); }

  // The segment that holds an item.
  constexpr Index of(Index item) const {
    if (starts == nullptr) return item / longest;
    Index low = 0;
    for (Index high = count; high - low > 1;) {
      const Index middle = (low + high) / 2;
      (starts[middle] <= item ? low : high) = middle;
    }
    return low;
  }
};

// Segments, copied to the device. Item 0 there is item first() on the host.
class StagedSegments {
 public:
  explicit StagedSegments(Segments host) : StagedSegments(host, from_zero(host)) {}

  Index first() const { return first_; }
  Index items() const { return items_; }
  DeviceSegments segments() const { return {count_, longest_, starts_.view()}; }

 private:
  StagedSegments(Segments host, const std::vector<Index>& starts)
      : count_(host.count),
        first_(host.count > 0 ? host.starts[0] : 0),
        items_(starts.back()),
        starts_(starts) {
    for (Index i = 0; i < count_; ++i) longest_ = std::max(longest_, starts[i + 1] - starts[i]);
  }

  static std::vector<Index> from_zero(Segments host) {
    std::vector<Index> starts(host.count + 1);
    for (Index i = 1; i <= host.count; ++i) starts[i] = host.starts[i] - host.starts[0];
    return starts;
  }

  Index count_;
  Index first_;
  Index items_;
  Index longest_ = 0;
  Scratch<Index> starts_;
};

// The places of the keys that are not negative, by rising key and else in order. Summing each
// group in a thread of its own gives the same bits every time, which atomic additions would not.
struct Groups {
  explicit Groups(std::span<const Index> all) {
    for (Index i = 0; i < std::ssize(all); ++i) {
      if (all[i] >= 0) places.push_back(i);
    }
    std::stable_sort(places.begin(), places.end(),
                     [&](Index a, Index b) { return all[a] < all[b]; });
    for (Index i = 0; i < std::ssize(places); ++i) {
      if (!keys.empty() && keys.back() == all[places[i]]) continue;
      keys.push_back(all[places[i]]);
      starts.push_back(i);
    }
    starts.push_back(std::ssize(places));
  }

  Segments segments() const { return {std::ssize(keys), starts.data()}; }

  std::vector<Index> keys;
  std::vector<Index> starts;
  std::vector<Index> places;
};

}  // namespace sampan::cuda

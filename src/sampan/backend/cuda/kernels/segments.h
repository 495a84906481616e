#pragma once

// Offsets and ids as kernels read them.

#include <algorithm>
#include <vector>

#include "sampan/backend/cuda/scratch.h"
#include "sampan/backend/rows.h"

namespace sampan::cuda {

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
        starts_(starts.data(), count_ > 0 ? count_ + 1 : 0) {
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
  Staged<Index> starts_;
};

// The places of the keys that are not negative, by rising key and else in order. Summing each
// group in its own threads gives the same bits every time, which atomic additions would not.
class StagedGroups {
 public:
  explicit StagedGroups(std::span<const Index> all) {
    std::vector<Index> lists;  // the places, the keys and the starts
    for (Index i = 0; i < std::ssize(all); ++i) {
      if (all[i] >= 0) lists.push_back(i);
    }
    std::stable_sort(lists.begin(), lists.end(), [&](Index a, Index b) { return all[a] < all[b]; });
    places_ = std::ssize(lists);
    std::vector<Index> starts;
    for (Index i = 0; i < places_; ++i) {
      if (i > 0 && all[lists[i]] == lists.back()) continue;
      lists.push_back(all[lists[i]]);
      starts.push_back(i);
    }
    count_ = std::ssize(starts);
    starts.push_back(places_);
    for (Index i = 0; i < count_; ++i) longest_ = std::max(longest_, starts[i + 1] - starts[i]);
    lists.insert(lists.end(), starts.begin(), starts.end());
    staged_ = Staged<Index>(lists);
  }

  Ids places() const { return staged_.view(); }
  Ids keys() const { return places() + places_; }
  DeviceSegments segments() const { return {count_, longest_, keys() + count_}; }

 private:
  Index places_ = 0;
  Index count_ = 0;
  Index longest_ = 0;
  Staged<Index> staged_{nullptr, 0};
};

struct DeviceRowKeys {
  RandomKey layer;
  DeviceSegments samples;
  View<const RandomKey> origins;

  constexpr RandomKey operator[](Index row) const {
    const Index sample = samples.of(row);
    return RowKeys::derive(layer, origins[sample], row - samples.begin(sample));
  }
};

// All layers that draw for a batch share these two uploads.
class StagedRowKeys {
 public:
  explicit StagedRowKeys(const RowKeys& keys)
      : keys_(keys),
        samples_(keys.samples.starts != nullptr ? keys.samples : Segments()),
        origins_(keys.origins, keys.samples.count) {}

  DeviceRowKeys keys() const {
    const DeviceSegments rows{keys_.samples.count, 1};
    return {keys_.layer, keys_.samples.starts != nullptr ? samples_.segments() : rows,
            origins_.view()};
  }

 private:
  RowKeys keys_;
  StagedSegments samples_;
  Staged<RandomKey> origins_;
};

}  // namespace sampan::cuda

#include "sampan/ops/sparse/id_groups.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <utility>

#include "sampan/base/thread_pool.h"

namespace sampan::ops {
namespace {

// Each thread reads all the ids to find its own, so more of them would gain little.
constexpr Index kMostSorters = 8;
constexpr Index kFewestIdsOfASorter = 2048;

Index bits_of(Index number) { return std::bit_width(static_cast<std::uint64_t>(number)); }

// The places of the ids in one range, sorted by id. `Word` can hold any id and any place.
template <class Word>
class SortedIds {
 public:
  // A radix sort, whose passes read in order. Without `rows`, an id's place is its position.
  void sort(std::span<const Index> ids, Segments rows, Range wanted) {
    constexpr Index kMostDigitBits = 11;
    take(ids, rows, wanted);
    if (size() == 0) return;
    const Index bits = std::max<Index>(bits_of(wanted.size() - 1), 1);
    // A pass also costs a sweep over the digits, so there are no more of those than of ids.
    const Index passes = divide_up(bits, std::clamp<Index>(bits_of(size()) - 1, 4, kMostDigitBits));
    const Index digit_bits = divide_up(bits, passes);
    const Word digits = Word{1} << digit_bits;
    Array<Item> spare(size());
    // Each pass counts the digits of the next.
    std::array<Word, Index{1} << kMostDigitBits> counts;
    std::array<Word, Index{1} << kMostDigitBits> starts;
    std::fill_n(counts.begin(), digits, 0);
    for (const Item item : items_) ++counts[item.id & (digits - 1)];
    for (Index shift = 0; shift < bits; shift += digit_bits) {
      std::exclusive_scan(counts.begin(), counts.begin() + digits, starts.begin(), Word{0});
      Item* const out = spare.data();
      if (shift + digit_bits < bits) {
        std::fill_n(counts.begin(), digits, 0);
        for (const Item item : items_) {
          const Word rest = item.id >> shift;
          out[starts[rest & (digits - 1)]++] = item;
          ++counts[(rest >> digit_bits) & (digits - 1)];
        }
      } else {
        for (const Item item : items_) out[starts[item.id >> shift]++] = item;
      }
      std::swap(items_, spare);
    }
    Index changes = 0;
    for (Index i = 1; i < size(); ++i)
      changes += static_cast<Index>(items_[i].id != items_[i - 1].id);
    groups_ = changes + 1;
  }

  Index size() const { return items_.size(); }
  Index groups() const { return groups_; }

  void write(const IdGroups& out, Index first_group, Index first_place) const {
    // Whether an id repeats cannot be predicted, so each is written and only the group moves.
    // Going backwards leaves each group's first place as its start.
    if (size() == 0) return;
    const Item* const items = items_.data();
    Index* const places = out.places.data();
    Index* const ids = out.ids.data();
    Index* const starts = out.starts.data();
    const Index first_id = first_;
    Index group = first_group + groups_ - 1;
    Word previous = items[size() - 1].id;
    for (Index i = size() - 1; i >= 0; --i) {
      const Item item = items[i];
      group -= static_cast<Index>(item.id != std::exchange(previous, item.id));
      places[first_place + i] = static_cast<Index>(item.place);
      ids[group] = first_id + static_cast<Index>(item.id);
      starts[group] = first_place + i;
    }
  }

 private:
  struct Item {
    Word id;  // less first_
    Word place;
  };

  void take(std::span<const Index> ids, Segments rows, Range wanted) {
    first_ = wanted.begin;
    items_ = Array<Item>(std::ssize(ids) + 1);
    Item* end = items_.data();
    const auto offer = [&end, wanted](Index id, Index place) {
      const auto offset = static_cast<std::uint64_t>(id - wanted.begin);
      *end = {static_cast<Word>(offset), static_cast<Word>(place)};
      end += static_cast<Index>(offset < static_cast<std::uint64_t>(wanted.size()));
    };
    if (rows.starts == nullptr) {
      for (Index place = 0; place < std::ssize(ids); ++place) offer(ids[place], place);
    }
    for (Index row = 0; row < rows.count; ++row) {
      for (const Index id : ids.subspan(rows[row].begin - rows.starts[0], rows[row].size()))
        offer(id, row);
    }
    items_ = items_.slice({0, end - items_.data()});
  }

  Array<Item> items_;
  Index first_ = 0;
  Index groups_ = 0;
};

// The bounds of `count` ranges that hold about equally many of the ids, judged by a sample.
std::array<Index, kMostSorters + 1> even_bounds(std::span<const Index> ids, Index id_count,
                                                Index count) {
  constexpr Index kSample = 128;
  std::array<Index, kMostSorters + 1> bounds{};
  bounds[count] = id_count;
  if (count == 1) return bounds;
  std::array<Index, kSample> sample;
  // The uneven offset keeps the sample from meeting only one field of each row.
  for (Index i = 0; i < kSample; ++i) {
    sample[i] =
        std::max<Index>(ids[((std::ssize(ids) / kSample * i) + (i * i)) % std::ssize(ids)], 0);
  }
  std::sort(sample.begin(), sample.end());
  for (Index i = 1; i < count; ++i) bounds[i] = sample[kSample * i / count];
  return bounds;
}

template <class Word>
IdGroups group_by(std::span<const Index> ids, Segments rows, Index id_count) {
  const Index count = std::clamp<Index>(std::ssize(ids) / kFewestIdsOfASorter, 1,
                                        std::min<Index>(kMostSorters, running_thread_count()));
  const auto bounds = even_bounds(ids, id_count, count);
  std::array<SortedIds<Word>, kMostSorters> parts;
  parallel_tasks(count, [&](Index i) { parts[i].sort(ids, rows, {bounds[i], bounds[i + 1]}); });
  std::array<Index, kMostSorters + 1> groups{};
  std::array<Index, kMostSorters + 1> places{};
  for (Index i = 0; i < count; ++i) {
    groups[i + 1] = groups[i] + parts[i].groups();
    places[i + 1] = places[i] + parts[i].size();
  }
  IdGroups result{Array<Index>(groups[count]), Array<Index>(groups[count] + 1),
                  Array<Index>(places[count])};
  result.starts[groups[count]] = places[count];
  parallel_tasks(count, [&](Index i) { parts[i].write(result, groups[i], places[i]); });
  return result;
}

IdGroups group(std::span<const Index> ids, Segments rows, Index id_count) {
  const bool small = bits_of(std::max<Index>({id_count, std::ssize(ids), rows.count})) <= 32;
  return small ? group_by<std::uint32_t>(ids, rows, id_count)
               : group_by<std::uint64_t>(ids, rows, id_count);
}

}  // namespace

IdGroups group_ids(std::span<const Index> ids, Index id_count) { return group(ids, {}, id_count); }

IdGroups group_entries(const Index* ids, Segments rows, Index id_count) {
  return group({ids + rows.starts[0], ids + rows.starts[rows.count]}, rows, id_count);
}

void share_groups(const IdGroups& groups, Index place_cost, FunctionRef<void(Range)> task) {
  // Starting a group costs about as much as this many of its places.
  constexpr Index kGroupCost = 2;
  const Index count = groups.ids.size();
  const auto first_from = [&](Index cost) {
    const auto is_before = [&](const Index& start) {
      return start + (kGroupCost * (&start - groups.starts.data())) < cost;
    };
    return std::partition_point(groups.starts.begin(), groups.starts.begin() + count, is_before) -
           groups.starts.begin();
  };
  parallel_pieces(groups.places.size() + (kGroupCost * count), place_cost,
                  [&](Range part) { task({first_from(part.begin), first_from(part.end)}); });
}

}  // namespace sampan::ops

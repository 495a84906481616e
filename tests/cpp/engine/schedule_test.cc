#include "sampan/graph/schedule.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <numeric>
#include <random>

namespace sampan::test {
namespace {

Schedule schedule_of(const std::vector<Index>& lengths, int most_shards) {
  std::vector<Index> starts(lengths.size() + 1);
  std::partial_sum(lengths.begin(), lengths.end(), starts.begin() + 1);
  return {Structure::sequences(std::move(starts)), most_shards};
}

Index slots_in(const Schedule& schedule, Index shard) {
  return schedule.steps(shard).back().end - schedule.steps(shard).front().begin;
}

TEST_CASE("schedule: every row has one slot, and a step's samples begin the step before") {
  std::mt19937_64 bits(1);
  for (int trial = 0; trial < 300; ++trial) {
    std::vector<Index> lengths(bits() % (trial % 10 == 0 ? 400 : 40));
    for (Index& length : lengths) length = static_cast<Index>((bits() % 200) >> (bits() % 8));
    const int most_shards = 1 + (trial % 9);
    const Schedule schedule = schedule_of(lengths, most_shards);
    REQUIRE(schedule.shard_count() <= most_shards);

    const Array<Index> positions = schedule.positions(false);
    std::vector<Index> rows(schedule.sequences()->rows());
    std::iota(rows.begin(), rows.end(), 0);
    std::sort(positions.begin(), positions.end());
    CHECK(std::ranges::equal(positions, rows));
    const Index* owners = schedule.owners().data();
    for (Index shard = 0; shard < schedule.shard_count(); ++shard) {
      CHECK((slots_in(schedule, shard) > 0 || rows.empty()));
      const std::span<const Range> steps = schedule.steps(shard);
      const auto breaks_order = [&](Range before, Range step) {
        return step.size() > before.size() ||
               !std::equal(owners + step.begin, owners + step.end, owners + before.begin);
      };
      CHECK((std::adjacent_find(steps.begin(), steps.end(), breaks_order) == steps.end()));
    }
  }
}

TEST_CASE("schedule: equal sequences are shared equally") {
  for (const int shards : {2, 4, 8}) {
    const Schedule schedule = schedule_of(std::vector<Index>(64, 10), shards);
    REQUIRE(schedule.shard_count() == shards);
    for (Index shard = 0; shard < shards; ++shard) CHECK(slots_in(schedule, shard) == 640 / shards);
  }
}

TEST_CASE("schedule: a few long sequences share their steps") {
  std::vector<Index> lengths(40, 50);
  lengths[7] = lengths[20] = lengths[33] = 300;
  const Schedule schedule = schedule_of(lengths, 2);
  CHECK(schedule.steps(0).size() == 300);
  CHECK(schedule.steps(1).size() == 50);
  CHECK(slots_in(schedule, 0) < slots_in(schedule, 1));
}

}  // namespace
}  // namespace sampan::test

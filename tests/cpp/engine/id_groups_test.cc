#include "sampan/ops/sparse/id_groups.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <random>

#include "sampan/base/thread_pool.h"

namespace sampan::test {
namespace {

TEST_CASE("ids are grouped as a map would group them") {
  std::mt19937_64 bits(1);
  set_thread_count(3);
  for (const Index id_count : {Index{0}, Index{1}, Index{7}, Index{4096}, Index{1} << 40}) {
    for (const Index size : {0, 1, 30, 9000}) {
      std::vector<Index> ids(size);
      std::map<Index, std::vector<Index>> expected;
      for (Index place = 0; place < size; ++place) {
        ids[place] = static_cast<Index>((bits() % (id_count + 1)) >> (bits() % 3)) - 1;
        if (ids[place] >= 0) expected[ids[place]].push_back(place);
      }
      const ops::IdGroups groups = ops::group_ids(ids, id_count);
      REQUIRE(groups.ids.size() == std::ssize(expected));
      std::atomic<Index> right = 0;
      ops::share_groups(groups, 64, [&](Range part) {
        for (Index g = part.begin; g < part.end; ++g) {
          const Array<Index> own = groups.places.slice({groups.starts[g], groups.starts[g + 1]});
          right +=
              static_cast<Index>(std::vector(own.begin(), own.end()) == expected.at(groups.ids[g]));
        }
      });
      CHECK(right == groups.ids.size());
      CHECK(std::is_sorted(groups.ids.begin(), groups.ids.end()));
    }
  }
  set_thread_count(0);
}

TEST_CASE("the entries of sparse rows are grouped as their ids are, with rows for places") {
  std::mt19937_64 bits(2);
  set_thread_count(3);
  for (const Index id_count : {Index{5}, Index{1} << 23, Index{1} << 40}) {
    std::vector<Index> ids(3, 0);  // the rows are a slice
    std::vector<Index> starts{3};
    std::vector<Index> rows;
    for (Index row = 0; row < 2000; ++row) {
      for (auto left = bits() % 9; left > 0; --left) {
        ids.push_back(static_cast<Index>((bits() % id_count) >> (bits() % 20)) - 1);
        rows.push_back(row);
      }
      starts.push_back(std::ssize(ids));
    }
    const ops::IdGroups found = ops::group_entries(ids.data(), {2000, starts.data()}, id_count);
    const ops::IdGroups expected = ops::group_ids(std::span(ids).subspan(3), id_count);
    for (Index& place : expected.places) place = rows[place];
    CHECK(std::ranges::equal(found.ids, expected.ids));
    CHECK(std::ranges::equal(found.starts, expected.starts));
    CHECK(std::ranges::equal(found.places, expected.places));
  }
  set_thread_count(0);
}

}  // namespace
}  // namespace sampan::test

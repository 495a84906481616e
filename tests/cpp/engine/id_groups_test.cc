#include "sampan/ops/sparse/id_groups.h"

#include <doctest/doctest.h>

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

}  // namespace
}  // namespace sampan::test

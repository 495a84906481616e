#include "sampan/backend/pack_cache.h"

#include <doctest/doctest.h>

namespace sampan::test {
namespace {

TEST_CASE("of two packed forms that are made at once, one is kept") {
  PackCache cache;
  const auto get = [&](Index number, FunctionRef<Array<Real>()> make) {
    return PackCache::get(&cache, cpu_backend(), {PackCache::kMatmul, number}, make);
  };
  const auto fresh = [] { return Array<Real>(1); };
  Array<Real> first;
  Array<Real> other;
  const Array<Real> second = get(0, [&] {
    first = get(0, fresh);
    other = get(1, fresh);
    return fresh();
  });
  CHECK(second.data() == first.data());
  CHECK(get(0, fresh).data() == first.data());
  CHECK(get(1, fresh).data() == other.data());
}

}  // namespace
}  // namespace sampan::test

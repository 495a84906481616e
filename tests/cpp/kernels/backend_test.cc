#include "sampan/backend/backend.h"

#include <doctest/doctest.h>

#include <cstdlib>

#include "sampan/backend/cpu/backends.h"
#include "sampan/base/error.h"

namespace sampan::test {
namespace {

TEST_CASE("a back end is chosen by name, and the best is the default") {
  CHECK(cpu_backends().back()->name == "plain");
  CHECK(&cpu::backend_named("") == cpu_backends().front());
  for (const Backend* backend : cpu_backends())
    CHECK(&cpu::backend_named(backend->name) == backend);
  const char* variable = std::getenv("SAMPAN_ISA");
  CHECK(&cpu_backend() == &cpu::backend_named(variable == nullptr ? "" : variable));
}

TEST_CASE("an unknown back end is refused with the accepted names") {
  CHECK_THROWS_WITH_AS(cpu::backend_named("mmx"), doctest::Contains("SAMPAN_ISA is 'mmx'"), Error);
  CHECK_THROWS_WITH_AS(cpu::backend_named("mmx"), doctest::Contains("plain"), Error);
}

}  // namespace
}  // namespace sampan::test

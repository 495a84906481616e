#include "sampan/backend/backend.h"

#include <doctest/doctest.h>
#include <sys/auxv.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <set>
#include <string>

#include "sampan/backend/cpu/backends.h"
#include "sampan/base/error.h"

namespace sampan::test {
namespace {

TEST_CASE("a back end is chosen by name, and the best is the default") {
  CHECK(cpu::cpu_backends().back()->name == "plain");
  CHECK(&cpu::backend_named("") == cpu::cpu_backends().front());
  for (const Backend* backend : cpu::cpu_backends())
    CHECK(&cpu::backend_named(backend->name) == backend);
  const char* variable = std::getenv("SAMPAN_ISA");
  CHECK(&cpu_backend() == &cpu::backend_named(variable == nullptr ? "" : variable));
}

#if defined(__x86_64__)
// The kernels' tests go through cpu_backends(), and would pass if one were missing from it.
TEST_CASE("every instruction set that Linux reports has a back end") {
  std::ifstream file("/proc/cpuinfo");
  const std::set<std::string> flags(std::istream_iterator<std::string>{file}, {});
  const auto has = [&](const std::set<std::string>& wanted) {
    return std::ranges::includes(flags, wanted);
  };
  REQUIRE(has({"sse2"}));
  std::string expected = "baseline plain ";
  if (has({"avx2", "bmi1", "bmi2", "fma"})) expected.insert(0, "avx2 ");
  if (has({"avx512bw", "avx512dq", "avx512f", "avx512vl"})) expected.insert(0, "avx512 ");
  if (expected.starts_with("avx512") && has({"avx512_vnni"})) expected.insert(0, "avx512vnni ");
  std::string found;
  for (const Backend* backend : cpu::cpu_backends()) found += text(backend->name, " ");
  CHECK(found == expected);
}
#elif defined(__aarch64__)
TEST_CASE("every instruction set that Linux reports has a back end") {
  const bool dot = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
  std::string found;
  for (const Backend* backend : cpu::cpu_backends()) found += text(backend->name, " ");
  CHECK(found == text(dot ? "neondot " : "", "neon plain "));
}
#endif

#if !defined(SAMPAN_DOUBLE)
TEST_CASE("a back end with a dot product has int8 kernels of its own") {
  std::set<const void*> kernels;
  for (const cpu::CpuBackend* backend : cpu::cpu_backends()) kernels.insert(backend->micro.int8);
  CHECK(kernels.size() == cpu::cpu_backends().size());
}
#endif

TEST_CASE("an unknown back end is refused with the accepted names") {
  CHECK_THROWS_WITH_AS(cpu::backend_named("mmx"), doctest::Contains("SAMPAN_ISA is 'mmx'"), Error);
  CHECK_THROWS_WITH_AS(cpu::backend_named("mmx"), doctest::Contains("plain"), Error);
}

}  // namespace
}  // namespace sampan::test

#include "sampan/backend/layer_norm.h"

#include <doctest/doctest.h>

#include "compare.h"
#include "sampan/base/error.h"

namespace sampan::test {
namespace {

TEST_CASE("layer norm agrees with the reference, in place too") {
  constexpr Index kRows = 5;
  for (const Index width : kWidths) {
    if (width == 0) continue;
    for (int variant = 0; variant < 4; ++variant) {
      compare_with_reference(
          text("width ", width, " variant ", variant), {32, 32},
          [&](const CpuBackend& backend, Arena& arena) {
            Real* const x = arena.random(kRows * width);
            Real* const other = arena.random(kRows * width);
            Real* const dy = arena.random(kRows * width);
            LayerNorm norm{.rows = kRows, .width = width, .epsilon = 0.1, .x = x};
            if (variant > 0) norm.gain = arena.random(width);
            if (variant > 1) norm.bias = arena.random(width);
            backend.layer_norm->gradient(norm, dy, variant > 1 ? dy : arena.random(kRows * width));
            if (variant > 1) norm.addend = other;
            backend.layer_norm->normalize(norm, variant % 2 == 0 ? other : x);
          });
    }
  }
}

TEST_CASE("a large mean does not spoil a layer norm") {
  const std::vector<Real> x{9999, 10001, 9999, 10001, 9999, 10001};
  for (const CpuBackend* backend : cpu_backends()) {
    std::vector<Real> y(x.size());
    backend->layer_norm->normalize({.rows = 1, .width = 6, .x = x.data()}, y.data());
    CHECK(y == std::vector<Real>{-1, 1, -1, 1, -1, 1});
  }
}

TEST_CASE("layer norm keeps NaN and infinity in their own rows") {
  compare_with_reference("wild", {32, 32}, [](const CpuBackend& backend, Arena& arena) {
    Real* const x = arena.random(Index{4} * 19);
    x[18] = kNaN;
    x[38] = kInfinity;
    backend.layer_norm->normalize({.rows = 4, .width = 19, .epsilon = 0.1, .x = x}, x);
  });
}

}  // namespace
}  // namespace sampan::test

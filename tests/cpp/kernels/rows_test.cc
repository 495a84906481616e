#include "sampan/backend/rows.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "compare.h"
#include "sampan/base/error.h"

namespace sampan::test {
namespace {

constexpr Index kRows = 45;
// Empty runs, runs of one row, and one that is longer than a band.
constexpr std::array<Index, 7> kStarts{2, 2, 3, 8, 8, kRows - 1, kRows};
constexpr Segments kRuns{kStarts.size() - 1, kStarts.data()};
// The plain loops sum in double, which is exact enough to judge only float.
constexpr double kSumSlack = sizeof(Real) == sizeof(float) ? 1 : 32;

void compare_widths(Tolerance tolerance, FunctionRef<void(const RowKernels&, Arena&, Index)> run) {
  std::vector<Index> widths = kWidths;
  widths.push_back(2051);
  for (const Index width : widths) {
    compare_with_reference(
        text("width ", width), tolerance,
        [&](const CpuBackend& backend, Arena& arena) { run(*backend.rows, arena, width); });
  }
}

// Small whole numbers, so that there are ties, with NaN and infinities in the later rows.
Real* tied(Arena& arena, Index width) {
  Real* items = arena.wild(kRows * width, -9, 0);
  for (Index i = 0; i < kRows * width; ++i)
    items[i] = i < kRows / 2 * width && !(items[i] < 0) ? -5 : std::floor(items[i]);
  return items;
}

TEST_CASE("moving rows and columns agrees with the reference") {
  compare_widths({}, [](const RowKernels& kernels, Arena& arena, Index width) {
    const Real* in = arena.wild(kRows * width);
    kernels.copy({in, width}, kRows, width, {arena.random(kRows * width), width});
    kernels.copy({in, width}, kRows, width, {arena.random(kRows * (width + 3)), width + 3});
    const Index* index = arena.indices(kRows, -1, 9);
    kernels.gather(in, index, kRows, width, arena.random(kRows * width));
    kernels.scatter_add(in, index, kRows, width, arena.random(9 * width));
    const Index* columns = arena.indices(width, 0, 5);
    kernels.gather_columns(arena.random(kRows * 5), 5, columns, kRows, width,
                           arena.random(kRows * width));
    kernels.scatter_columns(in, width, columns, kRows, 5, arena.random(kRows * 5));
  });
}

TEST_CASE("sum_runs agrees with the reference") {
  compare_widths({8, 32}, [](const RowKernels& kernels, Arena& arena, Index width) {
    const Real* in = arena.random(kRows * width);
    for (int variant = 0; variant < 8; ++variant) {
      const Index* index = (variant & 1) == 0 ? nullptr : arena.indices(kRows, -3, kRows);
      const Real* weights = (variant & 2) == 0 ? nullptr : arena.random(kRows);
      const bool accumulate = (variant & 4) != 0;
      kernels.segment_sum(kRuns, index, weights, in, width, accumulate,
                          arena.wild(kRuns.count * width));
    }
  });
}

TEST_CASE("maxima take the first of equals, and NaN wins") {
  compare_widths({}, [](const RowKernels& kernels, Arena& arena, Index width) {
    const Real* in = tied(arena, width);
    Index* argmax = arena.indices(kRuns.count * width, 0, 99);
    kernels.segment_max(kRuns, in, width, arena.random(kRuns.count * width), argmax);
    kernels.scatter_argmax(arena.random(kRuns.count * width), argmax, kRuns.count, width,
                           arena.random(kRows * width));
    kernels.row_maxima(in, kRows, width, arena.random(kRows), arena.indices(kRows, 0, 99));
    kernels.row_maxima(arena.random(kRows * width, -2, -1), kRows, width, arena.random(kRows),
                       arena.indices(kRows, 0, 99));
    if (width > 0) {
      kernels.misses(in, arena.indices(kRows, 0, std::min<Index>(width, 3)), kRows, width, 1,
                     arena.random(kRows));
    }
  });
}

TEST_CASE("sums of rows and columns agree with the reference") {
  compare_widths({8 * kSumSlack, 0}, [](const RowKernels& kernels, Arena& arena, Index width) {
    const Real* in = arena.random(kRows * (width + 1), 0, 1);
    kernels.row_sums(in, kRows, width, arena.random(kRows));
    for (const Index rows : {Index{0}, kRows})
      kernels.column_sums({in, width + 1}, rows, width, arena.wild(width));
  });
}

TEST_CASE("the plain sum of a long column does not drift") {
  constexpr Index kLong = 1'000'000;
  const std::vector<Real> tenths(kLong, static_cast<Real>(0.1));
  Real sum = 0;
  cpu_backends().back()->rows->column_sums({tenths.data(), 1}, kLong, 1, &sum);
  CHECK(sum == doctest::Approx(kLong / 10.0).epsilon(1e-6));
}

TEST_CASE("softmax agrees with the reference") {
  compare_widths({32 * kSumSlack, 0}, [](const RowKernels& kernels, Arena& arena, Index width) {
    const Index size = kRows * width;
    for (const Real floor : {kClassicSoftmaxFloor, kNoSoftmaxFloor}) {
      // Exact probabilities lose precision once they are denormal.
      const double reach = floor == kNoSoftmaxFloor ? 35 : 50;
      kernels.softmax(arena.random(size, -reach, reach), kRows, width, floor, arena.random(size));
      for (Real* x : {arena.random(size, -1003, -1000), tied(arena, width)})
        kernels.softmax(x, kRows, width, floor, x);
    }
  });
}

TEST_CASE("softmax gives exact zeros only without a floor") {
  for (const CpuBackend* backend : cpu_backends()) {
    for (const Index width : {3, 37}) {
      std::vector<Real> x(width, -kInfinity), y(width);
      x[0] = 5;
      x[1] = -75;
      backend->rows->softmax(x.data(), 1, width, kNoSoftmaxFloor, y.data());
      CHECK(y[0] == 1);
      CHECK(std::log(y[1]) == doctest::Approx(-80));
      CHECK(y.back() == 0);
      backend->rows->softmax(x.data(), 1, width, kClassicSoftmaxFloor, y.data());
      CHECK(std::log(y[1]) == doctest::Approx(-64));
      CHECK(y.back() == y[1]);
    }
  }
}

TEST_CASE("softmax over segments agrees with the reference") {
  compare_widths({32 * kSumSlack, 8}, [](const RowKernels& kernels, Arena& arena, Index width) {
    const std::vector<Index> starts{2, 5, 5, 5 + width};
    Real* y = arena.random(starts.back(), -9, 9);
    Real* dy = arena.random(starts.back());
    kernels.segment_softmax({3, starts.data()}, y, kClassicSoftmaxFloor, y);
    kernels.segment_softmax_gradient({3, starts.data()}, y, dy, dy);
  });
}

TEST_CASE("cross-entropy from logits agrees with the reference") {
  compare_widths({8, 4}, [](const RowKernels& kernels, Arena& arena, Index width) {
    if (width == 0) return;
    Real* x = arena.random(kRows * width, -100, 100);
    const Index* labels = arena.indices(kRows, 0, width);
    kernels.softmax_cross_entropy(x, labels, kRows, width, kClassicSoftmaxFloor,
                                  arena.random(kRows * width), arena.random(kRows));
    kernels.softmax_cross_entropy(x, labels, kRows, width, kClassicSoftmaxFloor, x,
                                  arena.random(kRows));
  });
}

TEST_CASE("cross-entropy of a few classes agrees with the reference over many rows") {
  constexpr Index kMany = 151;
  for (const Index width : {1, 2, 3}) {
    compare_with_reference(
        text("width ", width), {32, 4}, [&](const CpuBackend& backend, Arena& arena) {
          Real* x = arena.random(kMany * width, -9, 9);
          x[70 * width] = kNaN;
          backend.rows->softmax_cross_entropy(x, arena.indices(kMany, 0, width), kMany, width,
                                              kClassicSoftmaxFloor, x, arena.random(kMany));
        });
  }
}

TEST_CASE("the cost of a sure and right choice between two classes keeps its digits") {
  const std::array<Real, 4> x{20, 0, 0, 20};
  const std::array<Index, 2> labels{0, 1};
  for (const CpuBackend* backend : cpu_backends()) {
    std::array<Real, 4> y{};
    std::array<Real, 2> costs{};
    backend->rows->softmax_cross_entropy(x.data(), labels.data(), 2, 2, kClassicSoftmaxFloor,
                                         y.data(), costs.data());
    for (const Real cost : costs) CHECK(std::log(cost) == doctest::Approx(-20));
  }
}

TEST_CASE("the gradients of softmax agree with the reference") {
  compare_widths({8, 4}, [](const RowKernels& kernels, Arena& arena, Index width) {
    if (width == 0) return;
    const Index size = kRows * width;
    Real* y = arena.random(size, 0, 2.0 / static_cast<double>(width));
    Real* dy = arena.random(size);
    kernels.softmax_gradient(y, dy, kRows, width, arena.random(size));
    kernels.softmax_gradient(y, dy, kRows, width, dy);
    kernels.softmax_cross_entropy_gradient(y, arena.indices(kRows, 0, width), arena.random(kRows),
                                           kRows, width, y);
  });
}

TEST_CASE("no split of rows changes the bits of softmax or a sum") {
  for (const Index width : kWidths) {
    check_splits(text("width ", width), kRows,
                 [&](const CpuBackend& backend, Arena& arena, const std::vector<Range>& parts) {
                   Real* x = arena.random(kRows * width);
                   Real* sums = arena.random(kRows);
                   for (const Range rows : parts) {
                     Real* part = x + (rows.begin * width);
                     backend.rows->row_sums(part, rows.size(), width, sums + rows.begin);
                     backend.rows->softmax(part, rows.size(), width, kClassicSoftmaxFloor, part);
                   }
                 });
  }
}

TEST_CASE("dropout drops the same items on every back end") {
  compare_widths({}, [](const RowKernels& kernels, Arena& arena, Index width) {
    for (const Real rate : {0.0, 0.3, 1.0}) {
      Real* x = arena.wild(2 * width);
      const std::vector keys{RandomKey(5).child(width), RandomKey(6)};
      kernels.dropout(x, {RandomKey(), {2}, keys.data()}, rate, 2, width, x);
    }
  });
}

TEST_CASE("dropout drops at its rate, independently for each key") {
  constexpr Index kWidth = 40000;
  for (const Real rate : {0.0, 0.25, 1.0}) {
    std::vector<Real> x(kWidth, 1);
    double surviving = 1;
    for (int key = 0; key < 3; ++key) {
      const RandomKey own = RandomKey().child(key);
      cpu_backend().rows->dropout(x.data(), {RandomKey(), {1}, &own}, rate, 1, kWidth, x.data());
      surviving *= 1 - rate;
      const auto kept = static_cast<double>(std::count(x.begin(), x.end(), 1));
      CHECK(std::abs((kept / kWidth) - surviving) <= (rate == 0.25 ? 0.01 : 0));
    }
  }
}

}  // namespace
}  // namespace sampan::test

#include <doctest/doctest.h>

#include "compare.h"
#include "sampan/base/error.h"

namespace sampan::test {
namespace {

void compare_sizes(FunctionRef<void(const AttentionMicrokernels&, Arena&, Index, Index)> run) {
  for (const Index width : kWidths) {
    for (const Index rows : {0, 1, 37}) {
      compare_with_reference(text(rows, " x ", width), {16, 64},
                             [&](const CpuBackend& backend, Arena& arena) {
                               run(*backend.micro.attention, arena, rows, width);
                             });
    }
  }
}

TEST_CASE("additive attention agrees with the reference") {
  compare_sizes([](const AttentionMicrokernels& kernels, Arena& arena, Index rows, Index width) {
    const Real* keys = width < 20 ? arena.wild(rows * width) : arena.random(rows * width, -3, 3);
    const Real* query = arena.random(width);
    const Real* v = arena.random(width);
    kernels.additive_scores(keys, query, v, rows, width, arena.random(rows));
    for (int absent = 0; absent < 4; ++absent) {
      const auto output = [&](int number, Index size) {
        return number == absent ? nullptr : arena.random(size);
      };
      kernels.additive_scores_gradient(keys, query, v, arena.random(rows), rows, width,
                                       output(0, width), output(1, rows * width), output(2, width));
    }
  });
}

TEST_CASE("the products of attention agree with the reference") {
  compare_sizes([](const AttentionMicrokernels& kernels, Arena& arena, Index rows, Index width) {
    Real* source = arena.random(rows * width);
    kernels.dot_scores(source, arena.random(width), rows, width, arena.random(rows));
    kernels.weighted_sum(source, arena.random(rows), rows, width, arena.wild(width));
    kernels.add_outer(arena.random(rows), arena.random(width), rows, width, source);
  });
}

}  // namespace
}  // namespace sampan::test

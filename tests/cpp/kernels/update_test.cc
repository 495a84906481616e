#include "sampan/backend/update.h"

#include <doctest/doctest.h>

#include "compare.h"
#include "sampan/base/error.h"

namespace sampan::test {
namespace {

using enum UpdateRule;

constexpr std::initializer_list<UpdateRule> kRules = {kMomentum, kAdaGrad, kRmsProp,     kAdaDelta,
                                                      kAdam,     kAdamax,  kLateMomentum};

UpdateStep step_of(UpdateRule rule, bool with_extras) {
  UpdateStep step{
      .rule = rule, .rate = 0.25, .first_keep = 0.75, .first_add = 0.25, .epsilon = 0.125};
  if (!with_extras) return step;
  step.gradient_scale = 0.875;
  step.clip = 0.5;
  step.momentum = 0.5;
  step.decay = 0.375;
  step.weight_keep = 0.9375;
  step.decay_l1 = 0.0625;
  step.decay_l2 = 0.25;
  return step;
}

UpdateArrays arrays_of(const UpdateStep& step, Index size, Arena& arena) {
  const UpdateRule rule = step.rule;
  const bool has_second = rule != kMomentum && rule != kLateMomentum;
  const bool has_first = has_second && rule != kAdaGrad;
  const bool has_velocity = rule == kLateMomentum || (step.momentum != 0 && rule < kAdam);
  UpdateArrays arrays{arena.random(size), arena.random(size)};
  if (has_velocity) arrays.velocity = arena.random(size);
  if (has_first) arrays.first = arena.random(size, rule == kAdaDelta ? 0 : -1, 1);
  if (has_second) arrays.second = arena.random(size, 0.5, 2);
  return arrays;
}

// More rows than are prefetched, with state in another order, and a zero gradient in every third.
std::vector<UpdateSpan> scattered_spans(Index rows, Index width) {
  std::vector<UpdateSpan> spans;
  for (Index r = 0; r < rows; r += 2) {
    const Real keep = 1 / static_cast<Real>(1 + (r % 4));
    spans.push_back({width, r * width, (rows - 1 - r) * width, r % 3 == 0 ? -1 : r / 2 * width,
                     keep, 0.5, static_cast<Real>(1 + (r % 5))});
  }
  return spans;
}

TEST_CASE("update kernels equal the references") {
  constexpr Index kRows = 31;
  for (const UpdateRule rule : kRules) {
    for (const Index width : kWidths) {
      for (const bool with_extras : {false, true}) {
        const UpdateStep step = step_of(rule, with_extras);
        const std::vector<UpdateSpan> spans = scattered_spans(kRows, width);
        const std::string name = text("rule ", static_cast<int>(rule), ", width ", width);
        compare_with_reference(
            "update, " + name, {16, 16}, [&](const CpuBackend& backend, Arena& arena) {
              backend.update->update(step, arrays_of(step, kRows * width, arena), spans);
            });
        if (!with_extras || rule == kAdaDelta) continue;
        compare_with_reference(
            "shrink, " + name, {16, 16}, [&](const CpuBackend& backend, Arena& arena) {
              backend.update->decay_weights(step, arrays_of(step, kRows * width, arena), spans);
            });
      }
    }
  }
}

TEST_CASE("an update gives the same bits however its elements are split") {
  constexpr Index kSize = 67;
  for (const UpdateRule rule : kRules) {
    const UpdateStep step = step_of(rule, true);
    const auto run = [&](const CpuBackend& backend, Arena& arena, const std::vector<Range>& parts) {
      const UpdateArrays arrays = arrays_of(step, kSize, arena);
      for (const Range part : parts) {
        const UpdateSpan span{part.size(), part.begin, part.begin, part.begin, 0.9F, 0.1F, 3};
        backend.update->update(step, arrays, {&span, 1});
      }
    };
    check_splits(text("rule ", static_cast<int>(rule)), kSize, run);
  }
}

TEST_CASE("sum_squares equals the reference") {
  for (const Index size : {0, 1, 15, 17, 131, 5000}) {
    compare_with_reference(text("size ", size), {16, 0},
                           [&](const CpuBackend& backend, Arena& arena) {
                             Real* result = arena.random(1);
                             *result = backend.update->sum_squares(arena.random(size), size, 0.5);
                           });
  }
}

}  // namespace
}  // namespace sampan::test

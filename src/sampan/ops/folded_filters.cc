#include "sampan/ops/folded_filters.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <mutex>

#include "sampan/backend/scalar.h"
#include "sampan/graph/pack_cache.h"

namespace sampan::ops {
namespace {

class FoldFiltersOp final : public Op {
 public:
  explicit FoldFiltersOp(Real epsilon)
      : Op("fold_filters", {.differentiable = false}), epsilon_(epsilon) {}

  void compute(Call& call) const override {
    if (recall(call)) return;
    fold(call);
    const std::scoped_lock lock(mutex_);
    for (int i = 0; i < kInputs; ++i) versions_[i] = call.has(i) ? call.in(i).packs : nullptr;
    results_ = {call.out(0), call.out(1)};
  }

 private:
  static constexpr int kOld = 0, kOldBias = 1, kMeans = 2, kVariances = 3, kScales = 4, kShifts = 5;
  static constexpr int kInputs = 6;

  bool recall(const Call& call) const {
    const std::scoped_lock lock(mutex_);
    for (int i = 0; i < kInputs; ++i) {
      if (call.has(i) && (!call.in(i).packs || call.in(i).packs != versions_[i].lock()))
        return false;
    }
    call.out(0) = results_[0];
    call.out(1) = results_[1];
    return true;
  }

  void fold(const Call& call) const {
    const Index count = call.in(kScales).width;
    const Index each = call.in(kOld).size() / count;
    call.out(0) = call.in(kOld).dense_like();
    call.out(0).packs = std::make_shared<PackCache>();
    call.out(1) = Value::matrix(1, count);
    call.allocate();
    for (Index f = 0; f < count; ++f) {
      const auto of = [&](int input) { return call.has(input) ? call.in(input).row(0)[f] : 0; };
      const Real scale = of(kScales) / std::sqrt(scalar::at_least(of(kVariances), 0) + epsilon_);
      const Real* old = call.in(kOld).row(0) + (f * each);
      std::transform(old, old + each, call.out(0).row(0) + (f * each),
                     [&](Real weight) { return scale * weight; });
      call.out(1).row(0)[f] = (scale * (of(kOldBias) - of(kMeans))) + of(kShifts);
    }
  }

  Real epsilon_;
  mutable std::mutex mutex_;
  // Each version of a parameter has a cache of its own, which so serves as its identity.
  mutable std::array<std::weak_ptr<PackCache>, kInputs> versions_;
  mutable std::array<Value, 2> results_;
};

}  // namespace

FoldedFilters fold_filters(Var filters, Var bias, Moments moments, Var scale, Var shift,
                           Real epsilon) {
  const std::vector<Var> results =
      filters.graph->add(std::make_unique<FoldFiltersOp>(epsilon),
                         {filters, bias, moments.mean, moments.variance, scale, shift},
                         {{Kind::kDense, filters.width()}, {Kind::kDense, scale.width()}});
  return {results[0], results[1]};
}

}  // namespace sampan::ops

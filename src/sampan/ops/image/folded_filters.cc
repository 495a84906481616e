#include "sampan/ops/image/folded_filters.h"

#include <array>
#include <limits>
#include <mutex>

#include "sampan/backend/elementwise.h"
#include "sampan/backend/pack_cache.h"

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
    // Register n holds input n, but the first holds 0.
    const ElementwiseProgram factors{
        kInputs,
        {{.opcode = Opcode::kClamp, .a = kVariances, .beta = std::numeric_limits<Real>::infinity()},
         {.opcode = Opcode::kAffine, .a = 6, .alpha = 1, .beta = epsilon_},
         {.opcode = Opcode::kActivate, .a = 7, .activation = Activation::kSqrt},
         {Opcode::kDivide, kScales, 8},
         {Opcode::kSubtract, kOldBias, kMeans},
         {Opcode::kMultiply, 9, 10},
         {Opcode::kAdd, 11, kShifts}},
        {9, 12}};
    const auto zeros = Array<Real>::filled(count, 0);
    std::array<Operand, kInputs> inputs;
    for (int i = 0; i < kInputs; ++i)
      inputs[i] = {i != kOld && call.has(i) ? call.in(i).row(0) : zeros.data()};
    const Array<Real> scales(count);
    const std::array<Real*, 2> outputs{scales.data(), call.out(1).row(0)};
    call.backend().elementwise->run(factors, inputs, outputs, 1, count);

    const ElementwiseProgram scaling{2, {{Opcode::kMultiply, 0, 1}}, {2}};
    const std::array<Operand, 2> terms{
        {{scales.data(), Broadcast::kPerRow}, {call.in(kOld).row(0)}}};
    Real* const filters = call.out(0).row(0);
    call.backend().elementwise->run(scaling, terms, {&filters, 1}, count, each);
  }

  Real epsilon_;
  mutable std::mutex mutex_;
  // Each version of a parameter has a cache of its own, which so serves as its identity.
  mutable std::array<std::weak_ptr<PackCache>, kInputs> versions_;
  mutable std::array<Value, 2> results_;
};

}  // namespace

bool folds_filters(const Op& op) { return op.as<FoldFiltersOp>() != nullptr; }

FoldedFilters fold_filters(Var filters, Var bias, Moments moments, Var scale, Var shift,
                           Real epsilon) {
  const std::vector<Var> results =
      filters.graph->add(std::make_unique<FoldFiltersOp>(epsilon),
                         {filters, bias, moments.mean, moments.variance, scale, shift},
                         {{Kind::kDense, filters.width()}, {Kind::kDense, scale.width()}});
  return {results[0], results[1]};
}

}  // namespace sampan::ops

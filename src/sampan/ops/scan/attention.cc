#include "sampan/ops/scan/attention.h"

#include <algorithm>

#include "sampan/backend/attention.h"
#include "sampan/backend/device_batch.h"
#include "sampan/backend/rows.h"
#include "sampan/base/error.h"
#include "sampan/base/thread_pool.h"
#include "sampan/graph/op.h"
#include "sampan/graph/schedule.h"

namespace sampan::ops {
namespace {

// The first inputs of every op here. kScores has a number, or just a row, for each source row of
// each slot, and kVector has a row for each slot.
constexpr int kSource = 0, kPlan = 1, kScores = 2, kVector = 3, kV = 4;

Var plan_of(Var x) { return x.graph->var(x.graph->domain(x.domain()).plan); }

// What one slot works on.
struct SlotView {
  SlotView(const Call& call, Index slot)
      : source(call.in(kSource).structure->rows_of(call.in(kPlan).ids[slot])),
        first_score(call.in(kScores).structure->first_row(slot)) {}

  Range source;
  Index first_score;
};

// The same for a GPU, which takes many slots at once and counts their scores from the first.
class SlotSegments {
 public:
  SlotSegments(const Call& call, Range slots)
      : first_slot(slots.begin),
        first_score(call.in(kScores).structure->first_row(slots.begin)),
        width_(call.in(kSource).width) {
    for (Index slot = slots.begin; slot < slots.end; ++slot) {
      const Range source = SlotView(call, slot).source;
      first_rows_.push_back(source.begin);
      starts_.push_back(starts_.back() + source.size());
    }
  }

  AttentionSlots slots() const {
    return {{std::ssize(first_rows_), starts_.data()}, first_rows_.data(), width_};
  }

  const Index first_slot;
  const Index first_score;

 private:
  Index width_;
  std::vector<Index> starts_{0};
  std::vector<Index> first_rows_;
};

class AttendOp : public RangeOp {
 public:
  AttendOp(std::string_view name, bool gives_scores)
      : RangeOp(name, Split::kSamples, {.shape_only = gives_scores ? input_bit(kScores) : 0}),
        gives_scores_(gives_scores) {}

  void shape(Call& call) const final {
    const Structure& scores = *call.in(kScores).structure;
    const Index width = call.in(kSource).width;
    for (Index slot = 0; slot < scores.samples(); ++slot) {
      const Index rows = SlotView(call, slot).source.size();
      if (rows == scores.rows_of(slot).size()) continue;
      throw DataError(text(call.title(), " pairs its inputs row by row, but in sample ",
                           scores.origin(slot).sample, " ", call.source(kSource), " has ", rows,
                           " rows and ", call.source(kScores), " has ", scores.rows_of(slot).size(),
                           "; their lengths must be equal"));
    }
    if (call.has(kVector)) call.check_width(kVector, width);
    if (call.has(kV)) call.check_width(kSource, call.in(kV).size());
    call.out() = gives_scores_ ? Value::dense(call.in(kScores).structure, 1)
                               : Value::dense(call.in(kPlan).structure, width);
  }

  void run(const Call& call, Range slots) const final {
    if (const GpuModule* gpu = call.gpu()) {
      attend_all(call, *gpu->attention, SlotSegments(call, slots));
      return;
    }
    for (Index slot = slots.begin; slot < slots.end; ++slot)
      attend(call, slot, SlotView(call, slot));
  }

  bool runs_on_gpu() const override { return true; }

 protected:
  virtual void attend(const Call& call, Index slot, const SlotView& at) const = 0;
  virtual void attend_all(const Call& call, const SlotAttentionKernels& kernels,
                          const SlotSegments& at) const = 0;

 private:
  Index effort() const final { return 8; }

  bool gives_scores_;
};

// Sums over the steps into the source's shape. With v, it gives the gradients of additive scores'
// keys and v; without, the sum of scores times vector.
class SourceGradientOp final : public Op {
 public:
  explicit SourceGradientOp(bool additive)
      : Op("attention_source_gradient", {.shape_only = additive ? 0 : input_bit(kSource)}) {}

  void compute(Call& call) const override {
    Value& result = call.out();
    result = call.in(kSource).dense_like();
    if (call.gpu() != nullptr) {
      sum_on_gpu(call);
      return;
    }
    result.reals = Array<Real>::filled(result.size(), 0);
    // No two lanes share a sample. A single step has no schedule.
    const Schedule* schedule = call.in(kPlan).schedule.get();
    const Index shards = schedule != nullptr ? schedule->shard_count() : 1;
    const auto d_v = Array<Real>::filled(shards * result.width, 0);
    parallel_tasks(shards, [&](Index shard) {
      Range slots{0, call.in(kPlan).rows};
      if (schedule != nullptr) {
        slots = {schedule->steps(shard).front().begin, schedule->steps(shard).back().end};
      }
      for (Index slot = slots.begin; slot < slots.end; ++slot) {
        add_slot(call, slot, d_v.data() + (shard * result.width));
      }
    });
    if (!call.has(kV)) return;
    call.out(1) = call.in(kV).dense_like();
    call.out(1).allocate();
    call.backend().rows->column_sums({d_v.data(), result.width}, shards, result.width,
                                     call.out(1).row(0));
  }

  bool runs_on_gpu() const override { return true; }

 private:
  static void sum_on_gpu(const Call& call) {
    if (call.has(kV)) call.out(1) = call.in(kV).dense_like();
    call.allocate();
    const SlotAttentionKernels& kernels = *call.gpu()->attention;
    const SlotSegments all(call, {0, call.in(kPlan).rows});
    const Value& result = call.out();
    if (call.has(kV)) {
      kernels.additive_source_gradient(
          all.slots(), call.in(kSource).row(0), call.in(kVector).row(0), call.in(kV).row(0),
          call.in(kScores).row(0), result.rows, result.row(0), call.out(1).row(0));
    } else {
      kernels.outer_sum(all.slots(), call.in(kScores).row(0), call.in(kVector).row(0), result.rows,
                        result.row(0));
    }
  }

  static void add_slot(const Call& call, Index slot, Real* d_v) {
    const AttentionKernels& kernels = *call.backend().attention;
    const SlotView at(call, slot);
    const Real* scores = call.in(kScores).row(at.first_score);
    const Real* vector = call.in(kVector).row(slot);
    Real* out = call.out().row(at.source.begin);
    if (call.has(kV)) {
      kernels.additive_scores_gradient(call.in(kSource).row(at.source.begin), vector,
                                       call.in(kV).row(0), scores, at.source.size(),
                                       call.out().width, nullptr, out, d_v);
    } else {
      kernels.add_outer(scores, vector, at.source.size(), call.out().width, out);
    }
  }
};

Var outer_sum(Var source, Var scores, Var vector) {
  return emit(std::make_unique<SourceGradientOp>(false), {source, plan_of(scores), scores, vector},
              source.type());
}

class QueryGradientOp final : public AttendOp {
 public:
  QueryGradientOp() : AttendOp("additive_query_gradient", false) {}

 private:
  void attend(const Call& call, Index slot, const SlotView& at) const override {
    call.backend().attention->additive_scores_gradient(
        call.in(kSource).row(at.source.begin), call.in(kVector).row(slot), call.in(kV).row(0),
        call.in(kScores).row(at.first_score), at.source.size(), call.out().width,
        call.out().row(slot), nullptr, nullptr);
  }

  void attend_all(const Call& call, const SlotAttentionKernels& kernels,
                  const SlotSegments& at) const override {
    kernels.additive_query_gradient(
        at.slots(), call.in(kSource).row(0), call.in(kVector).row(at.first_slot),
        call.in(kV).row(0), call.in(kScores).row(at.first_score), call.out().row(at.first_slot));
  }
};

class AdditiveScoresOp final : public AttendOp {
 public:
  AdditiveScoresOp() : AttendOp("additive_scores", true) {}

  void gradient(Backward& backward) const override {
    const std::vector<Var> inputs{backward.in(kSource), backward.in(kPlan), backward.d(0),
                                  backward.in(kVector), backward.in(kV)};
    backward.add(kVector,
                 emit(std::make_unique<QueryGradientOp>(), inputs, inputs[kVector].type()));
    const std::vector<Var> sums =
        inputs[0].graph->add(std::make_unique<SourceGradientOp>(true), inputs,
                             {inputs[kSource].type(), rows_like(inputs[kV], 1)});
    backward.add(kSource, sums[0]);
    backward.add(kV, sums[1]);
  }

 private:
  void attend(const Call& call, Index slot, const SlotView& at) const override {
    call.backend().attention->additive_scores(
        call.in(kSource).row(at.source.begin), call.in(kVector).row(slot), call.in(kV).row(0),
        at.source.size(), call.in(kSource).width, call.out().row(at.first_score));
  }

  void attend_all(const Call& call, const SlotAttentionKernels& kernels,
                  const SlotSegments& at) const override {
    kernels.scores(at.slots(), call.in(kSource).row(0), call.in(kVector).row(at.first_slot),
                   call.in(kV).row(0), call.out().row(at.first_score));
  }
};

class DotScoresOp final : public AttendOp {
 public:
  DotScoresOp() : AttendOp("dot_scores", true) {}

  void gradient(Backward& backward) const override {
    const Var keys = backward.in(kSource);
    backward.add(kVector, weighted_sum(keys, backward.d(0)));
    backward.add(kSource, outer_sum(keys, backward.d(0), backward.in(kVector)));
  }

 private:
  void attend(const Call& call, Index slot, const SlotView& at) const override {
    call.backend().attention->dot_scores(call.in(kSource).row(at.source.begin),
                                         call.in(kVector).row(slot), at.source.size(),
                                         call.in(kSource).width, call.out().row(at.first_score));
  }

  void attend_all(const Call& call, const SlotAttentionKernels& kernels,
                  const SlotSegments& at) const override {
    kernels.scores(at.slots(), call.in(kSource).row(0), call.in(kVector).row(at.first_slot),
                   nullptr, call.out().row(at.first_score));
  }
};

class WeightedSumOp final : public AttendOp {
 public:
  WeightedSumOp() : AttendOp("weighted_sum", false) {}

  void gradient(Backward& backward) const override {
    const Var source = backward.in(kSource);
    const Var weights = backward.in(kScores);
    backward.add(kScores, dot_scores(source, backward.d(0), weights.layout()));
    backward.add(kSource, outer_sum(source, weights, backward.d(0)));
  }

 private:
  void attend(const Call& call, Index slot, const SlotView& at) const override {
    call.backend().attention->weighted_sum(call.in(kSource).row(at.source.begin),
                                           call.in(kScores).row(at.first_score), at.source.size(),
                                           call.out().width, call.out().row(slot));
  }

  void attend_all(const Call& call, const SlotAttentionKernels& kernels,
                  const SlotSegments& at) const override {
    kernels.weighted_sum(at.slots(), call.in(kSource).row(0), call.in(kScores).row(at.first_score),
                         call.out().row(at.first_slot));
  }
};

}  // namespace

Var additive_scores(Var keys, Var query, Var v, Var like) {
  return emit(std::make_unique<AdditiveScoresOp>(), {keys, plan_of(like), like, query, v},
              rows_like(like, 1));
}

Var dot_scores(Var keys, Var query, Var like) {
  return emit(std::make_unique<DotScoresOp>(), {keys, plan_of(like), like, query},
              rows_like(like, 1));
}

Var weighted_sum(Var source, Var weights) {
  return emit(std::make_unique<WeightedSumOp>(), {source, plan_of(weights), weights},
              per_sample(weights, source.width()));
}

}  // namespace sampan::ops

#include "sampan/ops/scan/attention.h"

#include "sampan/backend/attention.h"
#include "sampan/base/error.h"
#include "sampan/graph/op.h"
#include "sampan/graph/schedule.h"

namespace sampan::ops {
namespace {

// The first inputs of every op here. kScores has a number, or just a row, for each source row of
// each slot, and kVector has a row for each slot.
constexpr int kSource = 0, kPlan = 1, kScores = 2, kVector = 3, kV = 4;

Var plan_of(Var x) { return x.graph->var(x.graph->domain(x.domain()).plan); }

// Each slot's first row of the source, and then the starts of the slots' scores.
Array<Index> locate_slots(const Call& call) {
  const Structure& scores = *call.in(kScores).structure;
  const Index slots = scores.samples();
  Array<Index> places((2 * slots) + 1);
  places[slots] = 0;
  for (Index slot = 0; slot < slots; ++slot) {
    const Range rows = call.in(kSource).structure->rows_of(call.in(kPlan).ids[slot]);
    places[slot] = rows.begin;
    places[slots + slot + 1] = scores.rows_of(slot).end;
    if (rows.size() == scores.rows_of(slot).size()) continue;
    throw DataError(text(call.title(), " pairs its inputs row by row, but in sample ",
                         scores.origin(slot).sample, " ", call.source(kSource), " has ",
                         rows.size(), " rows and ", call.source(kScores), " has ",
                         scores.rows_of(slot).size(), "; their lengths must be equal"));
  }
  return places;
}

// The call's index is that of locate_slots.
Attention attention_of(const Call& call, Range slots) {
  const Index* const first_rows = call.index.data() + slots.begin;
  const Index* const starts = first_rows + (call.index.size() / 2);
  const auto data = [&](int input, Index row) {
    return call.node->op->reads_data(input) ? call.optional_row(input, row) : nullptr;
  };
  return {.queries = {slots.size(), starts},
          .first_rows = first_rows,
          .width = call.in(kSource).width,
          .source = data(kSource, 0),
          .vectors = data(kVector, slots.begin),
          .v = data(kV, 0),
          .weights = data(kScores, starts[0])};
}

class AttendOp : public RangeOp {
 public:
  using Kernel = AttentionKernels::Kernel AttentionKernels::*;

  AttendOp(std::string_view name, Kernel kernel)
      : RangeOp(name, Split::kSamples,
                {.shape_only = kernel == &AttentionKernels::scores ? input_bit(kScores) : 0,
                 .joins_steps = true}),
        kernel_(kernel) {}

  void shape(Call& call) const final {
    const Index width = call.in(kSource).width;
    call.index = locate_slots(call);
    if (call.has(kVector)) call.check_width(kVector, width);
    if (call.has(kV)) call.check_width(kSource, call.in(kV).size());
    call.out() = gives_scores() ? Value::dense(call.in(kScores).structure, 1)
                                : Value::dense(call.in(kPlan).structure, width);
  }

  void run(const Call& call, Range slots) const final {
    const Attention attention = attention_of(call, slots);
    const Index row = gives_scores() ? attention.queries.starts[0] : slots.begin;
    (call.backend().attention->*kernel_)(attention, call.out().row(row));
  }

 private:
  bool gives_scores() const { return kernel_ == &AttentionKernels::scores; }
  Index effort() const final { return 8; }

  Kernel kernel_;
};

// Sums over the steps into the source's shape. With v, it gives the gradients of additive scores'
// keys and v; without, the sum of scores times vector.
class SourceGradientOp final : public Op {
 public:
  explicit SourceGradientOp(bool additive)
      : Op("attention_source_gradient", {.shape_only = additive ? 0 : input_bit(kSource)}) {}

  void compute(Call& call) const override {
    const Value& d_source = call.out() = call.in(kSource).dense_like();
    if (call.has(kV)) call.out(1) = call.in(kV).dense_like();
    call.allocate();
    call.index = locate_slots(call);
    // No two shards share a sample. A single step has no schedule.
    const Value& plan = call.in(kPlan);
    std::vector<Index> shards{0};
    for (Index shard = 1; plan.schedule && shard < plan.schedule->shard_count(); ++shard)
      shards.push_back(plan.schedule->steps(shard).front().begin);
    shards.push_back(plan.rows);
    call.backend().attention->source_gradient(
        attention_of(call, {0, plan.rows}), {std::ssize(shards) - 1, shards.data()}, d_source.rows,
        d_source.row(0), call.has(kV) ? call.out(1).row(0) : nullptr);
  }
};

Var outer_sum(Var source, Var scores, Var vector) {
  return emit(std::make_unique<SourceGradientOp>(false), {source, plan_of(scores), scores, vector},
              source.type());
}

class AdditiveScoresOp final : public AttendOp {
 public:
  AdditiveScoresOp() : AttendOp("additive_scores", &AttentionKernels::scores) {}

  void gradient(Backward& backward) const override {
    const std::vector<Var> inputs{backward.in(kSource), backward.in(kPlan), backward.d(0),
                                  backward.in(kVector), backward.in(kV)};
    backward.add(kVector, emit(std::make_unique<AttendOp>("additive_query_gradient",
                                                          &AttentionKernels::query_gradient),
                               inputs, inputs[kVector].type()));
    const std::vector<Var> sums =
        inputs[0].graph->add(std::make_unique<SourceGradientOp>(true), inputs,
                             {inputs[kSource].type(), rows_like(inputs[kV], 1)});
    backward.add(kSource, sums[0]);
    backward.add(kV, sums[1]);
  }
};

class DotScoresOp final : public AttendOp {
 public:
  DotScoresOp() : AttendOp("dot_scores", &AttentionKernels::scores) {}

  void gradient(Backward& backward) const override {
    const Var keys = backward.in(kSource);
    backward.add(kVector, weighted_sum(keys, backward.d(0)));
    backward.add(kSource, outer_sum(keys, backward.d(0), backward.in(kVector)));
  }
};

class WeightedSumOp final : public AttendOp {
 public:
  WeightedSumOp() : AttendOp("weighted_sum", &AttentionKernels::weighted_sum) {}

  void gradient(Backward& backward) const override {
    const Var source = backward.in(kSource);
    const Var weights = backward.in(kScores);
    backward.add(kScores, dot_scores(source, backward.d(0), weights.layout()));
    backward.add(kSource, outer_sum(source, weights, backward.d(0)));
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

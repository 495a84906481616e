#include "sampan/ops/scan/end_steps.h"

#include "sampan/graph/schedule.h"

namespace sampan::ops {
namespace {

// Inputs: the rows, the plan.
constexpr Traits kEndStepTraits{.boundary = true, .copies_rows = true, .shape_only = input_bit(1)};

// For each sample, the slot of that step, or -1.
Array<Index> end_slots(const Schedule& schedule, bool last) {
  auto slots = Array<Index>::filled(schedule.sequences()->samples(), -1);
  for (Index slot = 0; slot < schedule.owners().size(); ++slot) {
    Index& own = slots[schedule.owners()[slot]];
    if (last || own < 0) own = slot;
  }
  return slots;
}

class EndStepGradientOp final : public Op {
 public:
  explicit EndStepGradientOp(bool last) : Op("end_step_gradient", kEndStepTraits), last_(last) {}

  void compute(Call& call) const override {
    const Schedule& schedule = *call.in(1).schedule;
    const Array<Index> slots = end_slots(schedule, last_);
    const auto samples = Array<Index>::filled(schedule.owners().size(), -1);
    for (Index sample = 0; sample < slots.size(); ++sample) {
      if (slots[sample] >= 0) samples[slots[sample]] = sample;
    }
    call.out() = gather(call.in(0), samples.data(), schedule.slots());
  }

 private:
  bool last_;
};

class EndStepOp final : public Op {
 public:
  explicit EndStepOp(bool last) : Op("end_step", kEndStepTraits), last_(last) {}

  void compute(Call& call) const override {
    const Schedule& schedule = *call.in(1).schedule;
    call.out() =
        gather(call.in(0), end_slots(schedule, last_).data(), schedule.sequences()->collapsed());
  }

  void gradient(Backward& backward) const override {
    const Var plan = backward.in(1);
    backward.add(0, emit(std::make_unique<EndStepGradientOp>(last_), {backward.d(0), plan},
                         rows_like(plan, backward.in(0).width())));
  }

 private:
  bool last_;
};

}  // namespace

Var end_step(Var time_major, bool last, const Type& result) {
  Graph& graph = *time_major.graph;
  const Var plan = graph.var(graph.domain(time_major.domain()).plan);
  return emit(std::make_unique<EndStepOp>(last), {time_major, plan}, result);
}

}  // namespace sampan::ops

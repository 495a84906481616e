#include "sampan/ops/scan/steps.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "sampan/backend/rows.h"
#include "sampan/base/error.h"
#include "sampan/base/thread_pool.h"
#include "sampan/graph/schedule.h"

namespace sampan::ops {
namespace {

Var plan_of(Graph& graph, int domain) { return graph.var(graph.domain(domain).plan); }

const std::vector<Index>& step_starts(const Structure& x) {
  return x.level() == 2 ? x.first_parts() : x.starts();
}

class PlanOp final : public Op {
 public:
  explicit PlanOp(std::optional<int> twins)
      : Op("plan", {.boundary = true, .differentiable = false, .shape_only = input_bit(0)}),
        twins_(twins) {}

  void compute(Call& call) const override {
    StructurePtr steps = call.in(0).structure;
    if (steps->level() == 2) steps = Structure::sequences(steps->first_parts(), steps->origins());
    const int threads = running_thread_count();
    auto schedule =
        std::make_shared<const Schedule>(steps, twins_ ? threads / std::gcd(threads, *twins_) : 1);
    Value& plan = call.out();
    plan = Value::id_column(schedule->slots());
    plan.ids = schedule->owners();
    plan.schedule = std::move(schedule);
  }

 private:
  std::optional<int> twins_;  // nothing for a single shard
};

// The rows of the given runs, run after run, and the starts that they then have.
std::pair<Array<Index>, std::vector<Index>> rows_of_segments(const std::vector<Index>& starts,
                                                             const Array<Index>& segments) {
  const Array<Index> rows(starts.back());
  std::vector<Index> new_starts{0};
  for (const Index run : segments) {
    const Index end = new_starts.back() + starts[run + 1] - starts[run];
    std::iota(rows.data() + new_starts.back(), rows.data() + end, starts[run]);
    new_starts.push_back(end);
  }
  return {rows, std::move(new_starts)};
}

class ToStepsOp final : public StepsOp, public ToSteps {
 public:
  explicit ToStepsOp(bool reverse) : StepsOp("to_steps", reverse) {}

  void compute(Call& call) const override {
    const Value& x = call.in(0);
    const Schedule& schedule = *call.in(1).schedule;
    check_lengths(call, *schedule.sequences());
    const Array<Index> positions = schedule.positions(reverse());
    if (x.structure->level() == 1) {
      call.out() = gather(x, positions.data(), schedule.slots());
      return;
    }
    auto [rows, starts] = rows_of_segments(x.structure->inner_starts(), positions);
    call.out() = gather(x, rows.data(),
                        Structure::sequences(std::move(starts), schedule.slots()->origins()));
  }

  void gradient(Backward& backward) const override {
    backward.add(0, from_steps(backward.d(0), reverse()));
  }

 private:
  static void check_lengths(const Call& call, const Structure& steps) {
    const std::vector<Index>& found = step_starts(*call.in(0).structure);
    if (found == steps.starts()) return;
    const std::string& model = call.source(1);
    if (found.size() != steps.starts().size()) {
      throw ModelError(text(call.title(), " needs equally many samples from its inputs, but ",
                            model, " gives ", steps.samples(), " and ", call.source(0), " gives ",
                            found.size() - 1));
    }
    const Index sample =
        std::mismatch(found.begin(), found.end(), steps.starts().begin()).first - found.begin() - 1;
    throw DataError(text(call.title(), " pairs its inputs step by step, but in sample ",
                         steps.origin(sample).sample, " ", model, " has ",
                         steps.rows_of(sample).size(), " steps and ", call.source(0), " has ",
                         found[sample + 1] - found[sample],
                         "; their lengths must be equal (a group takes a sequence of any other "
                         "length as a StaticInput)"));
  }
};

class FromStepsOp final : public StepsOp, public FromSteps {
 public:
  explicit FromStepsOp(bool reverse) : StepsOp("from_steps", reverse) {}

  void compute(Call& call) const override {
    const Value& time_major = call.in(0);
    const Schedule& schedule = *call.in(1).schedule;
    const Array<Index> positions = schedule.positions(reverse());
    const Array<Index> slots(positions.size());
    for (Index slot = 0; slot < slots.size(); ++slot) slots[positions[slot]] = slot;
    if (time_major.structure->level() == 0) {
      call.out() = gather(time_major, slots.data(), schedule.sequences());
      return;
    }
    auto [rows, starts] = rows_of_segments(time_major.structure->starts(), slots);
    const Structure& steps = *schedule.sequences();
    call.out() = gather(time_major, rows.data(),
                        Structure::nested(steps.starts(), std::move(starts), steps.origins()));
  }

  void gradient(Backward& backward) const override {
    backward.add(0, to_steps(backward.d(0), backward.in(0).domain(), reverse()));
  }
};

// Sums each sample's slots: all of them, or only the first. Inputs: the time-major buffer, the
// plan, and the shape of the result.
class SumStepsOp final : public Op {
 public:
  explicit SumStepsOp(bool first_only)
      : Op("sum_steps", {.boundary = true, .shape_only = input_bit(1) | input_bit(2)}),
        first_only_(first_only) {}

  void compute(Call& call) const override {
    const Value& time_major = call.in(0);
    const Schedule& schedule = *call.in(1).schedule;
    Value& result = call.out();
    result = Value::dense(call.in(2).structure, time_major.width);
    result.dims = time_major.dims;
    result.reals = Array<Real>::filled(result.size(), 0);
    const Array<Index> targets(time_major.rows);
    // No two shards share a sample.
    parallel_tasks(schedule.shard_count(), [&](Index shard) {
      const std::span<const Range> steps = schedule.steps(shard);
      const Range slots{steps.front().begin, (first_only_ ? steps.front() : steps.back()).end};
      for (Index slot = slots.begin; slot < slots.end; ++slot) {
        const Range rows = time_major.structure->rows_of(slot);
        std::iota(targets.data() + rows.begin, targets.data() + rows.end,
                  result.structure->first_row(schedule.owners()[slot]));
      }
      const Range rows = time_major.structure->rows_of(slots);
      call.backend().rows->scatter_add(time_major.row(rows.begin), targets.data() + rows.begin,
                                       rows.size(), time_major.width, result.row(0));
    });
  }

 private:
  bool first_only_;
};

Var sum_steps(Var time_major, Var like, bool first_only) {
  return emit(std::make_unique<SumStepsOp>(first_only),
              {time_major, plan_of(*time_major.graph, time_major.domain()), like.layout()},
              like.type());
}

void check_has_owners(const Call& call) {
  const Array<Index>& owners = call.in(1).ids;
  const std::shared_ptr<const Schedule>& schedule = call.in(1).schedule;
  const Index found = call.in(0).structure->samples();
  const bool fits = schedule ? schedule->sequences()->samples() == found
                             : std::all_of(owners.begin(), owners.end(),
                                           [&](Index owner) { return owner < found; });
  if (fits) return;
  throw ModelError(text(call.title(), ": ", call.source(0), " gives ", found,
                        " samples, which is not the number that the group's other inputs give"));
}

// The structure that broadcasting gives, with no numbers.
class BroadcastLayoutOp final : public Op {
 public:
  BroadcastLayoutOp()
      : Op("broadcast_layout",
           {.boundary = true, .differentiable = false, .shape_only = input_bit(0)}) {}

  void compute(Call& call) const override {
    check_has_owners(call);
    const Value& plan = call.in(1);
    call.out() = Value::dense(
        structure_of_samples(*call.in(0).structure, plan.ids, plan.structure->origins()), 0);
    call.allocate();
  }
};

class BroadcastOp final : public Op, public BroadcastToSteps {
 public:
  BroadcastOp()
      : Op("broadcast", {.boundary = true, .copies_rows = true, .shape_only = input_bit(2)}) {}

  void compute(Call& call) const override {
    check_has_owners(call);
    const Value& plan = call.in(1);
    call.out() = gather_samples(call.in(0), plan.ids, plan.structure->origins());
    call.out().structure = call.in(2).structure;
  }

  void gradient(Backward& backward) const override {
    backward.add(0, sum_steps(backward.d(0), backward.in(0), false));
  }
};

Var broadcast_layout(Var x, Var plan) {
  if (x.level() == 0) return plan;
  const Graph& graph = *x.graph;
  const std::vector<int> inputs{x.layout().id, plan.id};
  for (const int reader : graph.readers(plan.id)) {
    const Node& node = graph.node(reader);
    if (op_as<BroadcastLayoutOp>(node) != nullptr && node.inputs == inputs) {
      return x.graph->var(node.outputs[0]);
    }
  }
  return emit(std::make_unique<BroadcastLayoutOp>(), {x.layout(), plan},
              restructured(plan, x.level(), 0));
}

class MemoryOp final : public Op {
 public:
  MemoryOp() : Op("memory", {.memory = true, .shape_only = input_bit(kMemoryLike)}) {}

  void compute(Call& /*call*/) const override { expect(false, "a memory is run by its loop"); }

  // The gradient pass itself gives the source its share, since that closes a cycle.
  void gradient(Backward& backward) const override {
    if (!backward.wants(kMemoryBoot)) return;
    backward.add(kMemoryBoot, sum_steps(backward.d(0), backward.in(kMemoryBoot), true));
  }
};

// The type of x inside a domain, at that level.
Type inside(Var x, Var plan, int level) {
  return level == 0 ? rows_like(plan, x.width(), x.kind())
                    : restructured(plan, level, x.width(), x.kind());
}

}  // namespace

int add_steps(Var x) {
  Graph& graph = *x.graph;
  const int domain = graph.add_domain(x.domain());
  const Var plan = graph.add_shared(plan_op(1), {x.layout()}, {{Kind::kIds, 1, 0, domain}})[0];
  graph.domain(domain).plan = plan.id;
  return domain;
}

std::shared_ptr<const Op> plan_op(int twins) { return std::make_unique<PlanOp>(twins); }

std::shared_ptr<const Op> single_shard_plan_op() { return std::make_unique<PlanOp>(std::nullopt); }

Var to_steps(Var x, int domain, bool reverse) {
  const Var plan = plan_of(*x.graph, domain);
  return emit(std::make_unique<ToStepsOp>(reverse), {x, plan}, inside(x, plan, x.level() - 1));
}

Var from_steps(Var time_major, bool reverse) {
  Graph& graph = *time_major.graph;
  if (time_major.level() == 2) {
    throw ModelError(text(graph.current_title(), ": ", graph.source_title(time_major.id),
                          " gives a nested sequence at each step, and three levels cannot leave a "
                          "group. Reduce it in the step with layer.pooling or layer.last_seq"));
  }
  const Var plan = plan_of(graph, time_major.domain());
  const Var steps = graph.var(graph.node(graph.producer(plan.id)).inputs[0]);
  const Type type =
      time_major.level() == 0 && steps.level() == 1
          ? rows_like(steps, time_major.width(), time_major.kind())
          : restructured(steps, time_major.level() + 1, time_major.width(), time_major.kind());
  return emit(std::make_unique<FromStepsOp>(reverse), {time_major, plan}, type);
}

Var broadcast(Var x, int domain) {
  const Var plan = plan_of(*x.graph, domain);
  const Var layout = broadcast_layout(x, plan);
  return emit(std::make_unique<BroadcastOp>(), {x, plan, layout},
              rows_like(layout, x.width(), x.kind()));
}

Var memory(Graph& graph, int domain, Index width, Var boot) {
  const Var plan = plan_of(graph, domain);
  return emit(std::make_unique<MemoryOp>(), {{}, plan, boot, {}},
              boot ? inside(boot, plan, boot.level()) : rows_like(plan, width));
}

void set_source(Var memory, Var source) {
  memory.graph->set_input(memory.graph->producer(memory.id), kMemorySource, source.id);
}

Var reverse_memory(Var like, Index width) {
  const Var plan = plan_of(*like.graph, like.domain());
  return emit(std::make_unique<MemoryOp>(), {{}, plan, {}, width == kVaries ? like : like.layout()},
              rows_like(like, width));
}

}  // namespace sampan::ops

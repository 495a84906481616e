// The general loops, whose body runs as a program of its own at each step.

#include <algorithm>
#include <numeric>

#include "sampan/base/error.h"
#include "sampan/graph/schedule.h"
#include "sampan/ops/scan/steps.h"
#include "sampan/runtime/executor.h"

namespace sampan {
namespace {

// Adds up terms of equal counts, like a binary counter, so that row sets are merged few times.
class RunningSum {
 public:
  void add(Value term) {
    for (Index count = ++count_; count % 2 == 0; count /= 2) {
      term = sum({partial_.back(), term});
      partial_.pop_back();
    }
    partial_.push_back(std::move(term));
  }

  Value total() const { return sum(partial_); }

 private:
  std::vector<Value> partial_;
  Index count_ = 0;
};

class StepLoop {
 public:
  StepLoop(const Executor& executor, const Loop& loop, Frame& outer)
      : executor_(executor),
        graph_(executor.graph()),
        loop_(loop),
        outer_(outer),
        inner_(outer.size()),
        plan_(outer[graph_.domain(loop.domain).plan].value),
        pieces_(loop.exports.size()),
        sums_(loop.exports.size()) {}

  void run() {
    const Schedule& schedule = *plan_.schedule;
    std::size_t done = 0;
    for (Index shard = 0; shard < schedule.shard_count(); ++shard) {
      const std::span<const Range> steps = schedule.steps(shard);
      sources_.clear();
      for (std::size_t i = 0; i < steps.size(); ++i) {
        const std::size_t time = loop_.backward ? steps.size() - 1 - i : i;
        step(done + time, steps[time]);
      }
      done += steps.size();
    }
    for (std::size_t i = 0; i < loop_.exports.size(); ++i) outer_[loop_.exports[i]] = exported(i);
  }

 private:
  bool is_inside(int value) const { return graph_.within(graph_.type(value).domain, loop_.domain); }

  // Values that can be joined to a time-major buffer.
  bool has_slots(int value, const Held& piece) const {
    return graph_.type(value).domain == loop_.domain && piece.value.structure != nullptr;
  }

  void step(std::size_t number, Range slots) {
    for (const int value : loop_.imports) {
      const Held& whole = outer_[value];
      if (!is_inside(value)) {
        inner_[value] = whole;
      } else {
        inner_[value] = whole.steps ? (*whole.steps)[number] : Held{whole.value.slice(slots)};
      }
    }
    Call call;
    for (std::size_t i = 0; i < loop_.memories.size(); ++i) {
      executor_.bind(call, loop_.memories[i], inner_);
      call.out() = remembered(call, sources_.empty() ? nullptr : &sources_[i]);
    }
    executor_.run(loop_.body, inner_);
    sources_.clear();
    for (const int memory : loop_.memories) {
      const int source = graph_.node(memory).inputs[ops::kMemorySource];
      check_samples(source, slots);
      sources_.push_back(inner_[source].value);
    }
    for (std::size_t i = 0; i < loop_.exports.size(); ++i) keep(i, number, slots);
  }

  Value remembered(const Call& call, const Value* source) const {
    const Value& plan = call.in(ops::kMemoryPlan);
    const Index width = graph_.type(call.node->outputs[0]).width;
    if (call.has(ops::kMemoryLike)) {
      const Value& like = call.in(ops::kMemoryLike);
      Value result = Value::dense(like.structure, width == kVaries ? like.width : width);
      result.reals = Array<Real>::filled(result.size(), 0);
      if (source != nullptr) copy_numbers(source->row(0), source->size(), result.row(0));
      return result;
    }
    if (source != nullptr) {
      const Array<Index> going_on(plan.rows);
      std::iota(going_on.begin(), going_on.end(), 0);
      return gather_samples(*source, going_on, plan.structure->origins());
    }
    if (call.has(ops::kMemoryBoot)) {
      return gather_samples(call.in(ops::kMemoryBoot), plan.ids, plan.structure->origins());
    }
    Value zeros = Value::dense(plan.structure, width);
    zeros.reals = Array<Real>::filled(zeros.size(), 0);
    return zeros;
  }

  void check_samples(int value, Range slots) const {
    const Index samples = inner_[value].value.structure->samples();
    if (samples == slots.size()) return;
    throw ModelError(text(graph_.source_title(value), " turns the ", slots.size(),
                          " samples of a step into ", samples,
                          ", but inside a group each layer must keep their number"));
  }

  void keep(std::size_t index, std::size_t number, Range slots) {
    const int value = loop_.exports[index];
    if (!is_inside(value)) {
      sums_[index].add(inner_[value].value);
      return;
    }
    if (has_slots(value, inner_[value])) check_samples(value, slots);
    if (pieces_[index].size() <= number) pieces_[index].resize(number + 1);
    pieces_[index][number] = inner_[value];
  }

  Held exported(std::size_t index) {
    const int value = loop_.exports[index];
    if (!is_inside(value)) return {sums_[index].total()};
    std::vector<Held> pieces = std::move(pieces_[index]);
    if (!has_slots(value, pieces[0])) {
      return {{}, std::make_shared<const std::vector<Held>>(std::move(pieces))};
    }
    std::vector<Value> values;
    values.reserve(pieces.size());
    for (Held& piece : pieces) values.push_back(std::move(piece.value));
    return {join(values)};
  }

  const Executor& executor_;
  const Graph& graph_;
  const Loop& loop_;
  Frame& outer_;
  Frame inner_;
  const Value& plan_;
  std::vector<Value> sources_;  // of the memories, at the step before
  // By export: its steps; or, for the gradient of something outside the group, their sum.
  std::vector<std::vector<Held>> pieces_;
  std::vector<RunningSum> sums_;
};

}  // namespace

void run_step_loop(const Executor& executor, const Loop& loop, Frame& frame) {
  StepLoop(executor, loop, frame).run();
}

void run_search(const Executor& executor, const Loop& loop, Frame& frame) {
  const Graph& graph = executor.graph();
  const std::vector<int>& given = graph.domain(loop.domain).given;
  Frame inner(frame.size());
  const auto import = [&] {
    for (const int value : loop.imports) inner[value] = frame[value];
  };
  import();
  Call call;
  executor.bind(call, loop.driver, inner);
  executor.note_host_work(*call.node);
  static_cast<const DriverOp&>(*call.node->op).drive(call, [&](const std::vector<Value>& values) {
    import();
    for (std::size_t i = 0; i < given.size(); ++i) inner[given[i]] = {values[i]};
    executor.run(loop.body, inner);
  });
  for (const int value : loop.exports) frame[value] = std::move(inner[value]);
}

}  // namespace sampan

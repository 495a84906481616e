// The fast loop. Shapes are worked out once, for all steps; then each shard runs its steps on
// ranges of the time-major buffers, with no allocation and no waiting for other threads.

#include <algorithm>
#include <atomic>
#include <map>
#include <numeric>
#include <thread>

#include "sampan/backend/read_ahead.h"
#include "sampan/backend/rows.h"
#include "sampan/base/thread_pool.h"
#include "sampan/graph/schedule.h"
#include "sampan/ops/scan/steps.h"
#include "sampan/runtime/executor.h"

namespace sampan {
namespace {

using ops::kMemoryBoot;
using ops::kMemoryLike;
using ops::kMemoryPlan;
using ops::kMemorySource;

const RangeOp& range_op(const Call& call) { return static_cast<const RangeOp&>(*call.node->op); }

void shape_memory(const Call& call) {
  const Type type = call.context->graph->type(call.node->outputs[0]);
  Value& value = call.out() = Value::dense(call.in(kMemoryPlan).structure, type.width);
  value.kind = type.kind;
  const int model = call.has(kMemoryBoot) ? kMemoryBoot : kMemoryLike;
  if (model == kMemoryLike && type.width != kVaries) return;
  value.width = call.in(model).width;
  value.dims = call.in(model).dims;
}

// `before` is the step that ran before this one; it is empty at the first.
void remember(const Call& call, Range before, Range slots) {
  const Value& source = call.in(kMemorySource);
  const Value& value = call.out();
  const Index* owners = call.in(kMemoryPlan).ids.data() + slots.begin;
  const Index kept = std::min(before.size(), slots.size());
  if (value.kind == Kind::kIds) {
    for (Index i = 0; i < slots.size(); ++i) {
      value.ids[slots.begin + i] =
          i < kept ? source.ids[before.begin + i] : call.in(kMemoryBoot).ids[owners[i]];
    }
  } else if (kept == 0 && call.has(kMemoryBoot)) {
    call.backend().rows->gather(call.in(kMemoryBoot).row(0), owners, slots.size(), value.width,
                                value.row(slots.begin));
  } else {
    call.backend().rows->copy_and_pad(kept > 0 ? source.row(before.begin) : nullptr, kept,
                                      slots.size(), value.width, value.row(slots.begin));
  }
}

// Whether what the op's kernels count, be it rows or sequences, are the step's samples.
Joining joining_of(const Call& call) {
  const RangeOp& op = range_op(call);
  const int deepest = op.split() == Split::kRows ? 0 : 1;
  const bool joins = op.traits().joins_steps && call.out().structure->level() <= deepest;
  return joins ? Joining::kSamples : Joining::kNone;
}

// The calls of one step.
struct Body {
  std::vector<Call> memories;
  std::vector<Call> ops;
  std::span<const Stage> stages;  // of the ops
};

// The time-major buffers with a row for each slot, in the order in which a step first uses them.
std::vector<const Value*> time_major_buffers(const Body& body, int domain) {
  std::vector<const Value*> found;
  const auto note = [&](const Call& call, int id, const Value& value) {
    const Type type = call.context->graph->type(id);
    const auto is_same = [&](const Value* other) {
      return other->reals.data() == value.reals.data();
    };
    if (type.domain == domain && type.level == 0 && value.kind == Kind::kDense &&
        value.reals.allocated() && std::ranges::none_of(found, is_same)) {
      found.push_back(&value);
    }
  };
  for (const std::vector<Call>* calls : {&body.memories, &body.ops}) {
    for (const Call& call : *calls) {
      for (int i = 0; i < call.input_count(); ++i) {
        if (call.has(i) && call.node->op->reads_data(i))
          note(call, call.node->inputs[i], call.in(i));
      }
      for (std::size_t i = 0; i < call.outputs.size(); ++i)
        note(call, call.node->outputs[i], *call.outputs[i]);
    }
  }
  return found;
}

// One thread's view of the loop. In place of a time-major buffer, a short-lived value has a window:
// room for one step, which stays in cache.
class ShardRunner {
 public:
  ShardRunner(Body body, const std::vector<Value*>& windowed, Index most_slots, bool alone,
              double* seconds)
      : body_(std::move(body)), alone_(alone), seconds_(seconds) {
    for (const Value* value : windowed) {
      Value& window = windows_[value] = *value;
      window.reals = Array<Real>(checked_product(most_slots, value->width));
    }
    for (Call& call : body_.memories) redirect(call);
    for (Call& call : body_.ops) redirect(call);
  }

  void step(Range before, Range slots, bool is_last) {
    joined_.promise(Joining::kSamples);
    for (const Call& call : body_.memories) {
      // The sources' windows still hold the step before. Time-major buffers, which shards share,
      // stay as they are.
      Value& value = call.out();
      if (value.kind == Kind::kDense && value.reals.size() < value.size())
        value.window = slots.begin;
      remember(call, before, slots);
    }
    for (auto& [shared, window] : windows_) window.window = slots.begin;
    for (Call& call : body_.ops) {
      const RangeOp& op = range_op(call);
      const Range range = op.split() == Split::kRows ? call.out().structure->rows_of(slots) : slots;
      call.odd_step = !call.odd_step;
      call.in_static_loop = true;
      const Stage& stage = body_.stages[&call - body_.ops.data()];
      if (range.empty() || (is_last && stage.idle_at_last)) continue;
      call.zero_inputs = before.empty() ? stage.zero_at_first : 0;
      call.unread_outputs = is_last ? stage.unread_at_last : 0;
      const double start = seconds_ != nullptr ? Profile::now() : 0;
      if (on_gpu_) {
        const GpuWork work(call, seconds_ != nullptr);
        joined_.promise(joining_of(call));
        op.run(call, range);
      } else {
        alone_ ? op.run_parallel(call, range) : op.run(call, range);
      }
      if (seconds_ != nullptr) seconds_[&call - body_.ops.data()] += Profile::now() - start;
    }
    joined_.promise(Joining::kNone);  // a signal's handler may use the engine
  }

 private:
  void redirect(Call& call) {
    for (const Value*& input : call.inputs) {
      if (const auto found = windows_.find(input); found != windows_.end()) input = &found->second;
    }
    for (Value*& output : call.outputs) {
      if (const auto found = windows_.find(output); found != windows_.end())
        output = &found->second;
    }
  }

  Body body_;
  bool alone_;
  bool on_gpu_ = active_gpu() != nullptr;
  JoinedLaunches joined_{active_gpu()};
  double* seconds_;                        // for each op, if the run is timed
  std::map<const Value*, Value> windows_;  // by the shared value that each stands for
};

Body shape_body(const Executor& executor, const Loop& loop, Frame& frame) {
  Body body{std::vector<Call>(loop.memories.size()), std::vector<Call>(loop.body.size()),
            loop.body};
  for (std::size_t i = 0; i < body.memories.size(); ++i) {
    executor.bind(body.memories[i], loop.memories[i], frame);
    shape_memory(body.memories[i]);
  }
  for (std::size_t i = 0; i < body.ops.size(); ++i) {
    executor.bind(body.ops[i], loop.body[i].node, frame);
    body.ops[i].donors = loop.body[i].donors;
    range_op(body.ops[i]).shape(body.ops[i]);
    expect_known_widths(body.ops[i]);
  }
  for (const Call& call : body.memories) call.check_width(kMemorySource, call.out().width);
  return body;
}

// Gives the outputs their time-major buffers, and returns those that get windows instead.
std::vector<Value*> allocate_buffers(const Loop& loop, const Body& body) {
  const auto listed = [](const std::vector<int>& values, int value) {
    return std::find(values.begin(), values.end(), value) != values.end();
  };
  std::vector<Value*> windowed;
  for (const std::vector<Call>* calls : {&body.memories, &body.ops}) {
    for (const Call& call : *calls) {
      for (std::size_t i = 0; i < call.outputs.size(); ++i) {
        Value& output = *call.outputs[i];
        if (const int donor = i < call.donors.size() ? call.donors[i] : kNone; donor != kNone) {
          const Array<Real>& time_major = call.in(donor).reals;
          const bool ours = time_major.unique() || !listed(loop.imports, call.node->inputs[donor]);
          if (ours && time_major.size() == output.size()) output.reals = time_major;
        }
        if (call.backend().blocks_for_cache && !output.reals.allocated() &&
            listed(loop.short_lived, call.node->outputs[i])) {
          windowed.push_back(&output);
        } else {
          output.allocate();
        }
      }
    }
  }
  return windowed;
}

// A loop with its time-major buffers, ready to run.
class StaticLoop {
 public:
  StaticLoop(const Executor& executor, const Loop& loop, Frame& frame)
      : executor_(&executor),
        backward_(loop.backward),
        schedule_(frame[executor.graph().domain(loop.domain).plan].value.schedule.get()),
        body_(shape_body(executor, loop, frame)),
        windowed_(allocate_buffers(loop, body_)),
        buffers_(time_major_buffers(body_, loop.domain)),
        spent_(executor.profile() != nullptr ? shard_count() * body_.ops.size() : 0) {}

  Index shard_count() const { return schedule_->shard_count(); }

  // Whether its weights are enough for many threads to share each matmul of a step.
  bool has_large_weights() const {
    constexpr Index kLarge = Index{1} << 20;
    Index numbers = 0;
    for (const Call& call : body_.ops) {
      for (const Array<Real>& weights : call.prepared) numbers += weights.size();
    }
    return numbers >= kLarge;
  }

  void run_shard(Index number, bool alone, FunctionRef<bool()> goes_on) {
    const std::span<const Range> steps = schedule_->steps(number);
    ShardRunner shard(body_, windowed_, steps[0].size(), alone,
                      spent_.empty() ? nullptr : spent_.data() + (number * body_.ops.size()));
    const auto slots_at = [&](std::size_t i) {
      return steps[backward_ ? steps.size() - 1 - i : i];
    };
    ReadAhead read_ahead;
    Range before;
    for (std::size_t i = 0; i < steps.size() && goes_on(); ++i) {
      const Range slots = slots_at(i);
      read_ahead.clear();
      if (i + 1 < steps.size()) {
        const Range next = slots_at(i + 1);
        for (const Value* buffer : buffers_)
          read_ahead.add(buffer->row(next.begin), next.size() * buffer->width);
      }
      shard.step(before, slots, i + 1 == steps.size());
      before = slots;
    }
  }

  double seconds_in_shards() const { return std::accumulate(spent_.begin(), spent_.end(), 0.0); }

  void report_time(double factor) const {
    for (std::size_t i = 0; i < spent_.size(); ++i) {
      executor_->profile()->add(executor_->graph(), *body_.ops[i % body_.ops.size()].node,
                                factor * spent_[i]);
    }
  }

 private:
  const Executor* executor_;
  bool backward_;
  const Schedule* schedule_;
  Body body_;
  std::vector<Value*> windowed_;
  std::vector<const Value*> buffers_;
  std::vector<double> spent_;  // by shard and op, if the run is timed
};

// Shards run side by side, so the time is shared out by what all shards spent on each op.
void share_time(const std::vector<StaticLoop>& loops, double seconds) {
  double total = 0;
  for (const StaticLoop& loop : loops) total += loop.seconds_in_shards();
  if (total == 0) return;
  for (const StaticLoop& loop : loops) loop.report_time(seconds / total);
}

}  // namespace

void run_static_loops(const Executor& executor, std::span<const Stage> stages, Frame& frame) {
  const double start = executor.profile() != nullptr ? Profile::now() : 0;
  std::vector<StaticLoop> loops;
  loops.reserve(stages.size());
  for (const Stage& stage : stages) loops.emplace_back(executor, *stage.loop, frame);

  const std::thread::id caller = std::this_thread::get_id();
  std::atomic<bool> interrupted = false;
  const auto goes_on = [&] {
    try {
      if (std::this_thread::get_id() == caller) executor.poll();
    } catch (...) {
      interrupted = true;
      throw;
    }
    return !interrupted.load(std::memory_order_relaxed);
  };
  std::vector<std::pair<StaticLoop*, Index>> shards;
  const bool has_idle_threads = std::ssize(loops) < running_thread_count();
  for (StaticLoop& loop : loops) {
    if (loop.shard_count() == 1 &&
        (loops.size() == 1 || (has_idle_threads && loop.has_large_weights()))) {
      loop.run_shard(0, /*alone=*/true, goes_on);
      continue;
    }
    for (Index shard = 0; shard < loop.shard_count(); ++shard) shards.emplace_back(&loop, shard);
  }
  parallel_tasks(std::ssize(shards), [&](Index i) {
    shards[i].first->run_shard(shards[i].second, /*alone=*/false, goes_on);
  });
  if (executor.profile() != nullptr) share_time(loops, Profile::now() - start);
}

}  // namespace sampan

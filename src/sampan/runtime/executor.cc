#include "sampan/runtime/executor.h"

#include "sampan/base/error.h"
#include "sampan/graph/schedule.h"
#include "sampan/ops/steps.h"

namespace sampan {
namespace {

void check_boot(const Call& memory) {
  if (!memory.has(ops::kMemoryBoot)) return;
  const Index expected = memory.in(ops::kMemoryPlan).schedule->sequences()->samples();
  const Index found = memory.in(ops::kMemoryBoot).structure->samples();
  if (found == expected) return;
  throw ModelError(text(memory.title(), ": its group has ", expected, " samples, but ",
                        memory.source(ops::kMemoryBoot), " gives ", found));
}

}  // namespace

void Executor::run(const Block& block, Frame& frame) const {
  Call call;
  for (const Stage& stage : block) {
    if (stage.loop) {
      run_loop(*stage.loop, frame);
    } else if (const Op& op = *graph().node(stage.node).op; !op.traits().given) {
      bind(call, stage.node, frame);
      call.donors = stage.donors;
      const double start = profile_ != nullptr ? Profile::now() : 0;
      op.compute(call);
      if (profile_ != nullptr) profile_->add(graph(), *call.node, Profile::now() - start);
      if (watcher_) watcher_(call);
      call.prepared.clear();
      call.index = {};
    }
    for (const int value : stage.releases) {
      frame[value].value.drop_data();
      // Kept steps are also all that tells their shapes.
      if (graph().readers(value).size() <= 1) frame[value].steps = nullptr;
    }
    poll();
  }
}

void Executor::run_loop(const Loop& loop, Frame& frame) const {
  Call call;
  for (const int memory : loop.memories) {
    bind(call, memory, frame);
    check_boot(call);
  }
  if (loop.style == Loop::Style::kSearch) {
    run_search(*this, loop, frame);
  } else if (loop.style == Loop::Style::kTape && !watcher_) {
    run_tape_loop(*this, loop, frame);
  } else {
    run_step_loop(*this, loop, frame);
  }
}

void Executor::bind(Call& call, int node, Frame& frame) const {
  call.context = &context_;
  call.node = &graph().node(node);
  call.inputs.clear();
  call.outputs.clear();
  for (const int value : call.node->inputs) {
    call.inputs.push_back(value == kNone ? nullptr : &frame[value].value);
  }
  for (const int value : call.node->outputs) {
    frame[value] = {};
    call.outputs.push_back(&frame[value].value);
  }
}

void Executor::poll() const {
  if (context_.options->poll) context_.options->poll();
}

}  // namespace sampan

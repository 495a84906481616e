#include "sampan/runtime/executor.h"

#include <algorithm>
#include <exception>

#include "sampan/base/error.h"
#include "sampan/graph/schedule.h"
#include "sampan/graph/transfer.h"
#include "sampan/ops/scan/steps.h"
#include "sampan/runtime/chain.h"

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

void release(const Graph& graph, const Stage& stage, Frame& frame) {
  for (const int value : stage.releases) {
    frame[value].value.drop_data();
    // Kept steps are also all that tells their shapes.
    if (graph.readers(value).size() <= 1) frame[value].steps = nullptr;
  }
}

}  // namespace

void expect_known_widths(const Call& call) {
  for (std::size_t i = 0; i < call.outputs.size(); ++i) {
    const Index known = call.context->graph->type(call.node->outputs[i]).width;
    expect(known == kVaries || known == call.outputs[i]->width,
           "a value has the width of its type");
  }
}

GpuWork::GpuWork(const Call& call, bool timed) : timed_(timed) {
  gpu_->kernels().push_range(call.title().c_str());
}

GpuWork::~GpuWork() noexcept(false) {
  gpu_->kernels().pop_range();
  if (timed_ && std::uncaught_exceptions() == 0) gpu_->gpu().synchronize();
}

void Executor::run(const Block& block, Frame& frame) const {
  Call call;
  for (auto next = block.begin(); next != block.end();) {
    const auto first = next++;
    while (next != block.end() && next->beside_previous && !watcher_ && placement_ == nullptr)
      ++next;
    const Stage& stage = *first;
    if (stage.chain > 0 && run_chain(*this, {first, first + stage.chain}, frame)) {
      next = first + stage.chain;
    } else if (stage.loop) {
      run_loops({first, next}, frame);
    } else if (const Op& op = *graph().node(stage.node).op; !op.traits().given) {
      bind(call, stage.node, frame);
      call.donors = stage.donors;
      const double start = profile_ != nullptr ? Profile::now() : 0;
      if (placement_ != nullptr) {
        compute_with_gpu(stage.node, call);
      } else {
        op.compute(call);
        expect_known_widths(call);
      }
      if (profile_ != nullptr) profile_->add(graph(), *call.node, Profile::now() - start);
      if (watcher_) watcher_(call);
      call.prepared.clear();
      call.index = {};
    }
    std::for_each(first, next, [&](const Stage& done) { release(graph(), done, frame); });
    poll();
  }
}

void Executor::compute_with_gpu(int node, Call& call) const {
  const GpuWork work(call, profile_ != nullptr);
  if (!placement_->runs_on_host(node)) {
    call.node->op->compute(call);
    return;
  }
  note_host_work(*call.node);
  compute_on_host(call);
  for (std::size_t i = 0; i < call.outputs.size(); ++i) {
    if (placement_->stays_on_host(call.node->outputs[i])) continue;
    *call.outputs[i] = moved_to(active_gpu(), *call.outputs[i]);
  }
}

bool Executor::needs_host(const Loop& loop) const {
  return placement_ != nullptr && std::any_of(loop.nodes.begin(), loop.nodes.end(), [&](int node) {
           return placement_->runs_on_host(node);
         });
}

void Executor::note_host_work(const Node& node) const {
  if (placement_ != nullptr && profile_ != nullptr) profile_->add_host_op(graph(), node);
}

void Executor::run_loops(std::span<const Stage> stages, Frame& frame) const {
  Call call;
  for (const Stage& stage : stages) {
    for (const int memory : stage.loop->memories) {
      bind(call, memory, frame);
      check_boot(call);
    }
  }
  const Loop& loop = *stages[0].loop;
  if (loop.style == Loop::Style::kSearch) {
    run_search(*this, loop, frame);
  } else if (loop.style == Loop::Style::kStatic && !watcher_ && !needs_host(loop)) {
    run_static_loops(*this, stages, frame);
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
  if (!context_.options->poll) return;
  const HostScope host;  // a signal's handler may use the engine
  context_.options->poll();
}

}  // namespace sampan

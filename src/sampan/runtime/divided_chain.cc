#include <vector>

#include "sampan/base/thread_pool.h"
#include "sampan/ops/image/chain.h"
#include "sampan/runtime/chain.h"

namespace sampan {
namespace {

// Convolutions in a row that threads divide in the same way, so that they meet only after the last.
class DividedRun {
 public:
  DividedRun(const Graph& graph, Frame& frame) : graph_(graph), frame_(frame) {}

  void add(const Stage& stage, const ops::ChainTraits& traits, Call& call) {
    ops::shape_in_chain(call);
    expect_known_widths(call);
    std::unique_ptr<ChunkKernel> kernel = ops::chunk_kernel(call);
    const int source = ops::first_chained_input(*call.node, traits);
    const Index samples = call.out().rows;
    const bool follows =
        !steps_.empty() && graph_.node(steps_.back().stage->node).outputs[0] == source;
    const Division division =
        kernel->divide(samples, thread_count(), follows ? division_.by : Division::By::kNothing);
    if (!follows || !division.in_step || division.by != division_.by ||
        division.units != division_.units) {
      run();
      division_ = division;
    } else {
      division_.cost += division.cost;
    }
    call.out().allocate();
    steps_.push_back(
        {&stage, std::move(kernel), samples, frame_[source].value.row(0), call.out().row(0)});
  }

  void run() {
    if (steps_.empty()) return;
    if (division_.by == Division::By::kNothing) {
      steps_.front().kernel->run_parallel(steps_.front().chunk());
    } else {
      parallel_ranges(division_.units, division_.cost, [this](Range units) {
        for (const Step& step : steps_) step.kernel->run_units(step.chunk(), division_.by, units);
      });
    }
    for (const Step& step : steps_) release(*step.stage);
    steps_.clear();
  }

  void release(const Stage& stage) const {
    for (const int value : stage.releases) frame_[value].value.drop_data();
  }

 private:
  struct Step {
    const Stage* stage;
    std::unique_ptr<ChunkKernel> kernel;
    Index samples;
    const Real* in;
    Real* out;

    Chunk chunk() const { return {samples, &in, &out}; }
  };

  const Graph& graph_;
  Frame& frame_;
  std::vector<Step> steps_;
  Division division_;
};

}  // namespace

void run_divided_chain(const Executor& executor, std::span<const Stage> stages, Frame& frame) {
  DividedRun pending(executor.graph(), frame);
  Call call;
  for (const Stage& stage : stages) {
    executor.bind(call, stage.node, frame);
    const ops::ChainTraits traits = ops::chain_traits(*call.node->op).value_or(ops::ChainTraits{});
    if (traits.weights > 0 && !traits.sums) {
      pending.add(stage, traits, call);
      continue;
    }
    pending.run();
    call.donors = stage.donors;
    call.node->op->compute(call);
    expect_known_widths(call);
    pending.release(stage);
  }
  pending.run();
}

}  // namespace sampan

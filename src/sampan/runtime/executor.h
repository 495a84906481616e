#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "sampan/graph/op.h"
#include "sampan/passes/program.h"
#include "sampan/runtime/placement.h"
#include "sampan/runtime/profile.h"

namespace sampan {

class DividedPlan;

// A value of a graph during a run. What a step loop made and cannot join, such as the time-major
// buffers of an inner group, is kept step by step.
struct Held {
  Value value;
  std::shared_ptr<const std::vector<Held>> steps;
  std::shared_ptr<const DividedPlan> plan;  // on filters: see run_divided_chain
};

// By the values' numbers.
using Frame = std::vector<Held>;

// Marks an op's work on the active GPU with its layer, for NVIDIA's profilers. If the run is being
// timed, it waits for that work at the end.
class GpuWork {
 public:
  GpuWork(const Call& call, bool timed);
  ~GpuWork() noexcept(false);
  GpuWork(const GpuWork&) = delete;
  GpuWork& operator=(const GpuWork&) = delete;

 private:
  const Accelerator* gpu_ = active_gpu();
  bool timed_;
};

class Executor {
 public:
  // Sees each call when it is done. It makes every loop run step by step.
  using Watcher = std::function<void(const Call&)>;

  // The placement is null unless the run has a GPU.
  Executor(const Context& context, const Placement* placement, Watcher watcher)
      : context_(context), placement_(placement), watcher_(std::move(watcher)) {}

  const Graph& graph() const { return *context_.graph; }

  // Null unless the run is being timed.
  Profile* profile() const { return profile_; }

  void run(const Block& block, Frame& frame) const;
  // Points the call at the node's values.
  void bind(Call& call, int node, Frame& frame) const;
  // Only on the thread that started the run.
  void poll() const;
  // Tells the profile of a GPU's run that the CPU does this node's work.
  void note_host_work(const Node& node) const;

 private:
  void compute_with_gpu(int node, Call& call) const;
  bool needs_host(const Loop& loop) const;
  void run_loops(std::span<const Stage> stages, Frame& frame) const;

  Context context_;
  const Placement* placement_;
  Watcher watcher_;
  Profile* profile_ = Profile::current();
};

// Asserts that each output is as wide as its type says, since the ops that read it rely on that.
void expect_known_widths(const Call& call);

// The loops are independent of each other.
void run_static_loops(const Executor& executor, std::span<const Stage> stages, Frame& frame);
void run_step_loop(const Executor& executor, const Loop& loop, Frame& frame);
void run_search(const Executor& executor, const Loop& loop, Frame& frame);

}  // namespace sampan

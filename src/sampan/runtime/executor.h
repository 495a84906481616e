#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "sampan/graph/op.h"
#include "sampan/passes/program.h"
#include "sampan/runtime/profile.h"

namespace sampan {

// A value of a graph during a run. What a step loop made and cannot join, such as the tapes of an
// inner group, is kept step by step.
struct Held {
  Value value;
  std::shared_ptr<const std::vector<Held>> steps;
};

// By the values' numbers.
using Frame = std::vector<Held>;

class Executor {
 public:
  // Sees each call when it is done. It makes every loop run step by step.
  using Watcher = std::function<void(const Call&)>;

  explicit Executor(const Context& context, Watcher watcher = nullptr)
      : context_(context), watcher_(std::move(watcher)) {}

  const Graph& graph() const { return *context_.graph; }

  // Null unless the run is being timed.
  Profile* profile() const { return profile_; }

  void run(const Block& block, Frame& frame) const;
  // Points the call at the node's values.
  void bind(Call& call, int node, Frame& frame) const;
  // Only on the thread that started the run.
  void poll() const;

 private:
  void run_loops(std::span<const Stage> stages, Frame& frame) const;

  Context context_;
  Watcher watcher_;
  Profile* profile_ = Profile::current();
};

// The loops are independent of each other.
void run_tape_loops(const Executor& executor, std::span<const Stage> stages, Frame& frame);
void run_step_loop(const Executor& executor, const Loop& loop, Frame& frame);
void run_search(const Executor& executor, const Loop& loop, Frame& frame);

}  // namespace sampan

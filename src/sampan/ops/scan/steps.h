#pragma once

#include <memory>
#include <string_view>

#include "sampan/graph/op.h"

// A scan: the ops that carry values into a group's domain, from step to step, and out again.

namespace sampan::ops {

// A new domain, with a step for each row of x, or for each sub-sequence if it is nested.
int add_steps(Var x);
// The op that makes a domain's plan. Its shards are the fewest with which that many equal loops,
// side by side, keep all threads equally busy: a shard of more samples reads its weights less
// often.
std::shared_ptr<const Op> plan_op(int twins);
// For a loop that must see whole steps.
std::shared_ptr<const Op> single_shard_plan_op();

// Carries a sequence in, or a time-major buffer out. Inputs: the value, the plan.
class StepsOp : public Op {
 public:
  StepsOp(std::string_view name, bool reverse)
      : Op(name, {.boundary = true, .copies_rows = true, .shape_only = input_bit(1)}),
        reverse_(reverse) {}

  bool reverse() const { return reverse_; }
  OpAttributes attributes() const override { return {{"reverse", reverse_}}; }

 private:
  bool reverse_;
};

Var to_steps(Var x, int domain, bool reverse);
Var from_steps(Var time_major, bool reverse);
// The whole of each sample of x, at each of its steps. Inputs: x, the plan, the result's layout.
Var broadcast(Var x, int domain);

// The value that the source, to be named later, had one step before. At the first step it is
// `boot`, of the enclosing domain, or else a row of zeros.
Var memory(Graph& graph, int domain, Index width, Var boot);
void set_source(Var memory, Var source);
// The same from one step after, shaped like `like`, and zeros at the last step.
Var reverse_memory(Var like, Index width);

// The inputs of both. The last is the shape of a reverse memory.
constexpr int kMemorySource = 0, kMemoryPlan = 1, kMemoryBoot = 2, kMemoryLike = 3;

struct ToSteps {};
struct FromSteps {};
struct BroadcastToSteps {};

}  // namespace sampan::ops

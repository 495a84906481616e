// What the passes leave inside loops, which is what every step pays for.

#include <doctest/doctest.h>

#include <algorithm>

#include "sampan/base/thread_pool.h"
#include "sampan/graph/op.h"
#include "sampan/graph/schedule.h"
#include "sampan/layers/lower.h"
#include "sampan/ops/core/layer_norm.h"
#include "sampan/passes/passes.h"
#include "sketch.h"

namespace sampan::test {
namespace {

// A network on the sequence "x", compiled for training unless it has no gradients.
class Compiled {
 public:
  Compiled(const Sketch& sketch, const PassOptions& passes, bool gradients = true)
      : lowered_(lower(sketch.description(),
                       {Mode::kTrain, {"cost"}, false, gradients, false, {"cost"}},
                       {{"x", {Kind::kDense, 1, Sketch::kWidth}}}, passes.hoist && passes.sink)),
        program_(compile(*lowered_.graph, gradients, passes)) {}

  std::string forward_loops() const { return loops_of(program_.forward); }
  std::string backward_loops() const { return loops_of(program_.backward); }

  int count(std::string_view op) const {
    const std::vector<int> nodes = lowered_.graph->sorted();
    return static_cast<int>(std::count_if(nodes.begin(), nodes.end(), [&](int node) {
      return lowered_.graph->node(node).op->name() == op;
    }));
  }

  // The ops that compute only the first row of each sequence, in order.
  std::string on_first_rows() const {
    const Graph& graph = *lowered_.graph;
    std::string listing;
    int layout = kNone;
    for (const int id : graph.sorted()) {
      const Node& node = graph.node(id);
      if (node.outputs.empty()) continue;
      if (node.op->name() == "first_rows") {
        layout = graph.type(node.outputs[0]).layout;
      } else if (layout != kNone && graph.type(node.outputs[0]).layout == layout) {
        listing += text(node.op->name(), " ");
      }
    }
    return listing;
  }

  // The layer norms that add two inputs first.
  int sums_before_norms() const {
    return static_cast<int>(std::ranges::count_if(lowered_.graph->sorted(), [&](int id) {
      const Node& node = lowered_.graph->node(id);
      return op_as<ops::NormalizesRows>(node) != nullptr &&
             node.inputs[ops::NormalizesRows::kAddend] != kNone;
    }));
  }

  // With eight threads and many samples.
  Index shards() const {
    const Graph& graph = *lowered_.graph;
    std::vector<Index> starts;
    for (Index row = 0; row <= 1000; row += 10) starts.push_back(row);
    const Value sequences = Value::dense(Structure::sequences(starts), Sketch::kWidth);
    Value plan;
    Call call{.inputs = {&sequences}, .outputs = {&plan}};
    allow_oversubscription(true);
    set_thread_count(8);
    graph.node(graph.producer(graph.domain(kBatch + 1).plan)).op->compute(call);
    set_thread_count(0);
    allow_oversubscription(false);
    return plan.schedule->shard_count();
  }

  // The ops that do less at an end of their loop.
  std::string trimmed() const {
    std::string listing;
    for (const Block* block : {&program_.forward, &program_.backward}) {
      for (const Stage& stage : *block) {
        if (!stage.loop) continue;
        for (const Stage& inner : stage.loop->body) {
          const std::string_view name = lowered_.graph->node(inner.node).op->name();
          if (inner.zero_at_first != 0) listing += text(name, " from zeros; ");
          if (inner.idle_at_last) listing += text(name, " idle; ");
        }
      }
    }
    return listing;
  }

 private:
  // Such as "tape(matmul lstm)". A + joins loops that run side by side.
  std::string loops_of(const Block& block) const {
    std::string listing;
    for (const Stage& stage : block) {
      if (!stage.loop) continue;
      if (stage.beside_previous) listing += '+';
      listing += stage.loop->style == Loop::Style::kStatic ? "tape(" : "step(";
      for (const Stage& inner : stage.loop->body) {
        listing += text(inner.loop ? "loop" : lowered_.graph->node(inner.node).op->name(), " ");
      }
      listing.back() = ')';
    }
    return listing;
  }

  Lowered lowered_;
  Program program_;
};

// A cell with an input projection before it and a softmax after it, all written in the step.
Sketch user_cell(bool attends) {
  Sketch s;
  s.add("x", "data", {});
  const std::string encoded = s.fc("encoded", {"x"});
  s.begin_step();
  const std::string before = s.memory("h");
  const std::string state =
      attends ? s.attention("seen", s.step_input("whole", encoded, true), before) : before;
  s.fc("h", {s.step_input("step", "x", false), state});
  s.cost(s.end_group("x", s.fc("p", {"h"}, "softmax")));
  return s;
}

TEST_CASE("program: a step of an LSTM is a product and a cell, and a stack stays in step order") {
  Sketch s;
  s.cost(s.lstm("top", s.lstm("bottom", s.add("x", "data", {}))));
  const Compiled compiled(s, {});
  CHECK(compiled.forward_loops() == "tape(matmul lstm)tape(matmul lstm)");
  CHECK(compiled.backward_loops() ==
        "tape(add lstm_gradient matmul)tape(add lstm_gradient matmul)");
  CHECK(compiled.count("plan") == 1);
  CHECK(compiled.count("to_steps") == 2);  // the input, and the gradient of the output
}

TEST_CASE("program: of a scan that only last_seq reads, only the last steps leave") {
  Sketch s;
  s.cost(s.add("last", "last_seq", {s.lstm("lstm", s.add("x", "data", {}))}));
  CHECK(Compiled(s, {}).count("end_step") == 1);
  CHECK(Compiled(s, {}).count("from_steps") == 0);
  CHECK(Compiled(s, {.reorder = false}).count("end_step") == 0);
}

TEST_CASE("program: the two directions run side by side, each on half of the threads") {
  Sketch s;
  s.add("x", "data", {});
  s.cost(s.fc("both", {s.gru("ahead", "x"), s.gru("back", "x", true)}));
  const Compiled compiled(s, {});
  CHECK(compiled.forward_loops() == "tape(gru)+tape(gru)");
  CHECK(compiled.backward_loops() == "tape(add gru_gradient)+tape(add gru_gradient)");
  CHECK(compiled.shards() == 4);
}

TEST_CASE("program: loops of unequal work, or in a row, each have a lane for every thread") {
  Sketch unequal;
  unequal.add("x", "data", {});
  unequal.cost(unequal.fc("both", {unequal.gru("gru", "x"), unequal.lstm("lstm", "x")}));
  CHECK(Compiled(unequal, {}).forward_loops().find(")+tape(") != std::string::npos);
  CHECK(Compiled(unequal, {}).shards() == 8);

  Sketch topped;
  topped.add("x", "data", {});
  topped.cost(topped.gru("top", topped.fc("both", {topped.gru("a", "x"), topped.gru("b", "x")})));
  CHECK(Compiled(topped, {}).shards() == 8);
}

TEST_CASE("program: a first state of zeros is not multiplied, and gets no gradient") {
  CHECK(Compiled(user_cell(false), {}).trimmed() == "matmul from zeros; matmul idle; ");

  Sketch booted;
  booted.add("x", "data", {});
  booted.fc("boot", {booted.add("last", "last_seq", {"x"})});
  booted.begin_step();
  booted.fc("h", {booted.step_input("step", "x", false), booted.memory("h", "boot")});
  booted.cost(booted.end_group("x", "h"));
  CHECK(Compiled(booted, {}).trimmed().empty());
}

TEST_CASE("program: only what lies on a cycle stays in a user's step") {
  const Compiled compiled(user_cell(false), {});
  CHECK(compiled.forward_loops() == "tape(matmul)");
  CHECK(compiled.backward_loops() == "tape(fused_elementwise matmul)");
}

TEST_CASE("program: each pass that is off leaves its ops in the step") {
  CHECK(Compiled(user_cell(false), {.fuse = false}).forward_loops() == "tape(matmul add tanh)");
  CHECK(Compiled(user_cell(false), {.hoist = false}).forward_loops() == "tape(matmul matmul)");
  CHECK(Compiled(user_cell(false), {.sink = false}).forward_loops() ==
        "tape(matmul matmul softmax)");
}

TEST_CASE("program: attention reads its source in place") {
  const Compiled compiled(user_cell(true), {});
  CHECK(compiled.forward_loops() ==
        "tape(additive_scores add sequence_softmax weighted_sum matmul)");
  CHECK(compiled.backward_loops().starts_with("tape("));
  CHECK(compiled.count("broadcast") == 0);
  CHECK(Compiled(user_cell(true), {.reorder = false}).count("broadcast") == 1);
}

// Two blocks of attention with a residual sum and a norm. Their result is "second/norm".
Sketch encoder() {
  Sketch s;
  std::string x = s.add("x", "data", {});
  for (const char* name : {"first", "second"}) {
    const std::string sum = s.add(text(name, "/sum"), "addto", {x, s.self_attention(name, x)});
    x = s.layer_norm(text(name, "/norm"), sum);
  }
  return s;
}

TEST_CASE("program: under first_seq, the last block computes only keys and values for all rows") {
  Sketch s = encoder();
  s.cost(s.add("head", "first_seq", {"second/norm"}));
  CHECK(Compiled(s, {.fuse = false}, false).on_first_rows() ==
        "matmul self_attention matmul add layer_norm ");
  CHECK(Compiled(s, {}).count("first_rows") == 1);
  CHECK(Compiled(s, {.reorder = false}).count("first_rows") == 0);
}

TEST_CASE("program: no rows are left out if another layer reads them, or without attention") {
  Sketch both = encoder();
  both.cost(both.fc("ends", {both.add("head", "first_seq", {"second/norm"}),
                             both.add("tail", "last_seq", {"second/norm"})}));
  CHECK(Compiled(both, {}).count("first_rows") == 0);

  Sketch plain;
  plain.cost(plain.add("head", "first_seq", {plain.fc("h", {plain.add("x", "data", {})})}));
  CHECK(Compiled(plain, {}).count("first_rows") == 0);
}

TEST_CASE("program: a layer norm takes over the sum before it, unless something else reads that") {
  const auto sums = [](bool read_again, const PassOptions& passes, bool gradients) {
    Sketch s;
    s.add("sum", "addto", {s.add("x", "data", {}), s.fc("h", {"x"})});
    s.layer_norm("norm", "sum");
    s.cost(read_again ? s.fc("both", {"norm", "sum"}) : "norm");
    const Compiled compiled(s, passes, gradients);
    CHECK(compiled.count("layer_norm") >= 1);
    return compiled.sums_before_norms();
  };
  CHECK(sums(false, {}, false) == 1);
  CHECK(sums(true, {}, false) == 0);
  CHECK(sums(false, {}, true) == 0);  // the gradient reads it
  CHECK(sums(false, {.fuse = false}, false) == 0);
}

}  // namespace
}  // namespace sampan::test

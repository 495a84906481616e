#include "sampan/ops/core/graph_io.h"

#include "sampan/base/error.h"
#include "sampan/graph/op.h"
#include "sampan/ops/core/elementwise.h"
#include "sampan/ops/core/shapes.h"

namespace sampan::ops {
namespace {

class GivenOp final : public Op {
 public:
  explicit GivenOp(int port)
      : Op("given", {.given = true, .wants_gradient = port != kNone}), port_(port) {}

  void compute(Call& /*call*/) const override { expect(false, "a given value is not computed"); }
  void gradient(Backward& backward) const override { deliver(backward.d(0), port_); }

 private:
  int port_;
};

class DeliverOp final : public Op, public Deliver {
 public:
  explicit DeliverOp(int port) : Op("deliver", {.differentiable = false}), port_(port) {}

  void compute(Call& call) const override { (*call.context->deliver)(port_, call.in(0)); }

 private:
  int port_;
};

class MarkerOp final : public Op {
 public:
  MarkerOp(Traits traits, std::function<void(Backward&)> rule)
      : Op("marker", traits), rule_(std::move(rule)) {}

  void compute(Call& /*call*/) const override { expect(false, "markers are gone before a run"); }
  void gradient(Backward& backward) const override { rule_(backward); }

 private:
  std::function<void(Backward&)> rule_;
};

Var mark(Var x, Traits traits, std::function<void(Backward&)> rule) {
  if (x.kind() != Kind::kDense) return x;
  traits.marker = true;
  return emit(std::make_unique<MarkerOp>(traits, std::move(rule)), {x}, x.type());
}

}  // namespace

Var given(Graph& graph, const Type& type) { return learned(graph, type, kNone); }

Var learned(Graph& graph, const Type& type, int port) {
  return graph.add(std::make_unique<GivenOp>(port), {}, {type})[0];
}

void deliver(Var x, int port) { x.graph->add(std::make_unique<DeliverOp>(port), {x}, {}); }

Var stop_gradient(Var x) { return mark(x, {.differentiable = false}, nullptr); }

Var objective(Var x) {
  return mark(x, {.starts_gradient = true}, [](Backward& backward) {
    backward.add(0, fill(backward.in(0), backward.in(0).width(), 1));
  });
}

Var scale_gradient(Var x, Real factor) {
  if (factor == 1) return x;
  return mark(x, {},
              [factor](Backward& backward) { backward.add(0, affine(backward.d(0), factor)); });
}

Var clip_gradient(Var x, Real threshold) {
  return mark(x, {}, [threshold](Backward& backward) {
    backward.add(0, clamp(backward.d(0), -threshold, threshold));
  });
}

Var watch_gradient(Var x, std::function<void(Var)> watch) {
  return mark(x, {.wants_gradient = true, .starts_gradient = true},
              [watch = std::move(watch)](Backward& backward) {
                const Var gradient = backward.d(0);
                watch(gradient ? gradient : zeros_like(backward.in(0)));
                if (gradient) backward.add(0, gradient);
              });
}

}  // namespace sampan::ops

#include "sampan/graph/simple_host_op.h"

namespace sampan {
namespace {

class SimpleHostGradientOp final : public Op {
 public:
  SimpleHostGradientOp(const Node& forward, std::vector<int> places)
      : Op("host_gradient", {.per_step = forward.op->traits().per_step, .host_memory = true}),
        forward_(std::static_pointer_cast<const SimpleHostOp>(forward.op)),
        outputs_(static_cast<int>(forward.outputs.size())),
        places_(std::move(places)) {}

  void compute(Call& call) const override {
    const int inputs = static_cast<int>(places_.size());
    for (int i = 0; i < inputs; ++i) {
      if (places_[i] == kNone) continue;
      Value& dx = call.out(places_[i]);
      dx = call.in(i).dense_like();
      dx.reals = Array<Real>::filled(dx.size(), 0);
    }
    forward_->backward(GradientCall(call, inputs, outputs_, places_));
  }

 private:
  std::shared_ptr<const SimpleHostOp> forward_;
  int outputs_;
  std::vector<int> places_;  // for each input of the forward op, the output that is its gradient
};

}  // namespace

SimpleHostOp::SimpleHostOp(std::string_view name, bool per_step)
    : Op(name, {.per_step = per_step, .host_memory = true}) {}

void SimpleHostOp::gradient(Backward& backward) const {
  const int outputs = static_cast<int>(backward.node().outputs.size());
  std::vector<Var> inputs;
  std::vector<Type> types;
  std::vector<int> places;
  for (int i = 0; i < backward.input_count(); ++i) {
    inputs.push_back(backward.in(i));
    places.push_back(backward.wants(i) ? static_cast<int>(types.size()) : kNone);
    if (backward.wants(i)) types.push_back(rows_like(inputs[i], inputs[i].width()));
  }
  for (int i = 0; i < outputs; ++i) inputs.push_back(backward.out(i));
  for (int i = 0; i < outputs; ++i) inputs.push_back(backward.d(i));
  const std::vector<Var> gradients = backward.out(0).graph->add(
      std::make_unique<SimpleHostGradientOp>(backward.node(), places), inputs, types);
  for (int i = 0; i < backward.input_count(); ++i) {
    if (places[i] != kNone) backward.add(i, gradients[places[i]]);
  }
}

}  // namespace sampan

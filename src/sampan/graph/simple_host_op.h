#pragma once

#include "sampan/graph/op.h"

namespace sampan {

// The values of a SimpleHostOp's backward pass.
class GradientCall {
 public:
  GradientCall(const Call& call, int inputs, int outputs, const std::vector<int>& places)
      : call_(call), inputs_(inputs), outputs_(outputs), places_(places) {}

  // Its first inputs are those of the forward call.
  const Call& call() const { return call_; }
  const Value& in(int input) const { return call_.in(input); }
  const Value& out(int output = 0) const { return call_.in(inputs_ + output); }
  // Null if no gradient arrives there.
  const Value* dy(int output = 0) const { return call_.inputs[inputs_ + outputs_ + output]; }
  // Zeros of the input's shape, to add to; null if that gradient is not wanted.
  Value* dx(int input) const {
    return places_[input] == kNone ? nullptr : &call_.out(places_[input]);
  }

 private:
  const Call& call_;
  int inputs_;
  int outputs_;
  const std::vector<int>& places_;
};

// The short way to write an op that is not on a hot path: it loops over host memory, and one
// function gives all its gradients. Further outputs can carry what the forward pass worked out to
// the backward pass.
class SimpleHostOp : public Op {
 public:
  // `per_step` is that of Traits.
  explicit SimpleHostOp(std::string_view name, bool per_step = false);

  void gradient(Backward& backward) const final;
  virtual void backward(const GradientCall& call) const = 0;
};

}  // namespace sampan

#include "sampan/ops/structured/ctc.h"

#include "sampan/backend/ctc.h"
#include "sampan/base/error.h"
#include "sampan/graph/op.h"
#include "sampan/ops/core/elementwise.h"
#include "sampan/ops/sequence/sequence.h"

namespace sampan::ops {
namespace {

std::vector<Var> add_ctc(Var frames, Var labels, const CtcSettings& settings);

// Output 1, if there is one, is the gradient of each sample's cost.
class CtcOp final : public Op {
 public:
  explicit CtcOp(const CtcSettings& settings) : Op("ctc"), settings_(settings) {}

  void compute(Call& call) const override {
    const Value& x = call.in(0);
    const Index samples = x.structure->samples();
    check(call);
    call.out() = Value::dense(x.structure->collapsed(), 1);
    if (settings_.prepares_gradient) call.out(1) = x.dense_like();
    call.allocate();
    const CtcBatch batch{.frames = {samples, x.structure->starts().data()},
                         .transcripts = {samples, call.in(1).structure->starts().data()},
                         .labels = call.in(1).ids.data(),
                         .classes = x.width,
                         .blank = settings_.blank,
                         .takes_logits = settings_.takes_logits,
                         .norm_by_times = settings_.norm_by_times,
                         .x = x.row(0)};
    call.backend().ctc->cost(batch, call.out().row(0),
                             settings_.prepares_gradient ? call.out(1).row(0) : nullptr);
    for (Index sample = 0; sample < samples; ++sample) {
      if (batch.can_align(sample)) continue;
      call.context->effects->warnings.push_back(
          text(call.title(),
               ": a sample has fewer frames than its labels plus their adjacent repeats, so it "
               "cannot be aligned. Such samples get cost 0 and no gradient"));
      break;
    }
  }

  void gradient(Backward& backward) const override {
    const Var x = backward.in(0);
    CtcSettings preparing = settings_;
    preparing.prepares_gradient = true;
    const Var gradients =
        settings_.prepares_gradient ? backward.out(1) : add_ctc(x, backward.in(1), preparing)[1];
    backward.add(0, gradients * expand(backward.d(0), x, {}));
  }

 private:
  void check(const Call& call) const {
    const Value& labels = call.in(1);
    const Index classes = call.in(0).width;
    call.check_same_samples(0, 1);
    if (settings_.blank < 0 || settings_.blank >= classes) {
      throw ModelError(text(call.title(), ": the blank is class ", settings_.blank, ", but ",
                            call.source(0), " gives ", classes, " classes"));
    }
    for (Index r = 0; r < labels.rows; ++r) {
      call.check_id(1, r, labels.ids[r], classes);
      if (labels.ids[r] != settings_.blank) continue;
      throw DataError(text(call.source(1), ", sample ", labels.batch_sample(r), ": got the id ",
                           settings_.blank, ", which is the blank of ", call.title(),
                           ". Labels must not hold the blank; see the argument `blank`"));
    }
  }

  CtcSettings settings_;
};

std::vector<Var> add_ctc(Var frames, Var labels, const CtcSettings& settings) {
  std::vector<Type> types{per_sample(frames, 1)};
  if (settings.prepares_gradient) types.push_back(rows_like(frames, frames.width()));
  return frames.graph->add(std::make_unique<CtcOp>(settings), {frames, labels}, types);
}

}  // namespace

Var ctc(Var frames, Var labels, const CtcSettings& settings) {
  return add_ctc(frames, labels, settings)[0];
}

}  // namespace sampan::ops

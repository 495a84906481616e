#include "sampan/ops/core/layer_norm.h"

#include "sampan/backend/layer_norm.h"
#include "sampan/graph/op.h"
#include "sampan/ops/core/elementwise.h"
#include "sampan/ops/core/reductions.h"

namespace sampan::ops {
namespace {

// Its first inputs are x and the gain.
class LayerNormBase : public RangeOp {
 public:
  LayerNormBase(std::string_view name, Real epsilon)
      : RangeOp(name, Split::kRows, {.row_wise = true}), epsilon_(epsilon) {}

  void shape(Call& call) const final {
    call.check_aligned();
    for (int i = 1; i < call.input_count(); ++i) {
      if (call.has(i)) call.check_width(i, call.in(0).width);
    }
    call.out() = call.in(0).dense_like();
  }

 protected:
  Real epsilon() const { return epsilon_; }
  LayerNorm norm_of(const Call& call, Range rows) const {
    return {.rows = rows.size(),
            .width = call.out().width,
            .epsilon = epsilon_,
            .x = call.in(0).row(rows.begin),
            .gain = call.optional_row(1)};
  }

 private:
  Index effort() const final { return 2; }

  Real epsilon_;
};

class LayerNormGradientOp final : public LayerNormBase {
 public:
  explicit LayerNormGradientOp(Real epsilon) : LayerNormBase("layer_norm_gradient", epsilon) {}

  void run(const Call& call, Range rows) const override {
    call.backend().layer_norm->gradient(norm_of(call, rows), call.in(kDy).row(rows.begin),
                                        call.out().row(rows.begin));
  }

  bool may_overwrite(int /*output*/, int input) const override { return input == kDy; }

 private:
  static constexpr int kDy = 2;
};

class LayerNormOp final : public LayerNormBase, public NormalizesRows {
 public:
  explicit LayerNormOp(Real epsilon) : LayerNormBase("layer_norm", epsilon) {}

  void run(const Call& call, Range rows) const override {
    LayerNorm norm = norm_of(call, rows);
    norm.addend = call.optional_row(kAddend, rows.begin);
    norm.bias = call.optional_row(kBias);
    call.backend().layer_norm->normalize(norm, call.out().row(rows.begin));
  }

  void gradient(Backward& backward) const override {
    const Var x = backward.in(kX);
    const Var dy = backward.d(0);
    backward.add(kX, emit(std::make_unique<LayerNormGradientOp>(epsilon()),
                          {x, backward.in(kGain), dy}, x.type()));
    backward.add(kGain, column_sums(dy * layer_norm(x, {}, {}, epsilon())));
    backward.add(kBias, column_sums(dy));
  }

  bool may_overwrite(int /*output*/, int input) const override {
    return input == kX || input == kAddend;
  }
  OpAttributes attributes() const override { return {{"epsilon", epsilon()}}; }
};

}  // namespace

Var layer_norm(Var x, Var gain, Var bias, Real epsilon) {
  return emit(std::make_unique<LayerNormOp>(epsilon), {x, gain, bias, {}}, rows_like(x, x.width()))
      .shaped_like(x);
}

}  // namespace sampan::ops

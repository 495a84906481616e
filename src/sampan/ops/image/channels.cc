#include "sampan/ops/image/channels.h"

#include <array>

#include "sampan/backend/elementwise.h"
#include "sampan/backend/matmul.h"
#include "sampan/base/error.h"
#include "sampan/base/thread_pool.h"
#include "sampan/ops/core/columns.h"

namespace sampan::ops {
namespace {

class ChannelBiasOp final : public Op {
 public:
  ChannelBiasOp() : Op("channel_bias") {}

  void compute(Call& call) const override {
    static const ElementwiseProgram kAdd{2, {{Opcode::kAdd, 0, 1}}, {2}};
    const Value& x = call.in(0);
    const Index channels = call.in(1).width;
    const Index pixels = x.rows * pixels_per_row(call, 0, channels);
    call.out() = x.dense_like();
    call.allocate();
    parallel_ranges(pixels, 2 * channels, [&](Range part) {
      Real* const out = call.out().row(0) + (part.begin * channels);
      const std::array<Operand, 2> operands{
          {{x.row(0) + (part.begin * channels)}, {call.in(1).row(0), Broadcast::kPerColumn}}};
      call.backend().elementwise->run(kAdd, operands, {&out, 1}, part.size(), channels);
    });
  }

  void gradient(Backward& backward) const override {
    backward.add(0, backward.d(0));
    backward.add(1, column_sums(backward.d(0), backward.in(1).width()));
  }

  bool may_overwrite(int /*output*/, int input) const override { return input == 0; }
};

Var reorder_channels(Var x, Index channels, bool to_last) {
  if (channels == 1 || x.width() == channels) return x;
  return emit(std::make_unique<ChannelOrderOp>(channels, to_last), {x}, rows_like(x, x.width()));
}

}  // namespace

void ChannelOrderOp::compute(Call& call) const {
  const Value& x = call.in(0);
  const Index pixels = pixels_per_row(call, 0, channels_);
  const Value& y = call.out() = x.dense_like();
  call.allocate();
  call.backend().matmul->transpose_batch(x.row(0), x.rows, to_last_ ? channels_ : pixels,
                                         to_last_ ? pixels : channels_, y.row(0));
}

void ChannelOrderOp::gradient(Backward& backward) const {
  backward.add(0, reorder_channels(backward.d(0), channels_, !to_last_));
}

Var to_channels_last(Var x, Index channels) { return reorder_channels(x, channels, true); }

Var to_channels_first(Var x, Index channels) { return reorder_channels(x, channels, false); }

Var add_channel_bias(Var x, Var bias) {
  return emit(std::make_unique<ChannelBiasOp>(), {x, bias}, rows_like(x, x.width()));
}

Index pixels_per_row(const Call& call, int input, Index channels) {
  const Index width = call.in(input).width;
  if (width % channels == 0) return width / channels;
  throw DataError(text(call.title(), " needs rows that divide into ", channels, " channels, but ",
                       call.source(input), " gives rows of ", width, " numbers"));
}

}  // namespace sampan::ops

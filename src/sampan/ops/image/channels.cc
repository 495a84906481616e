#include "sampan/ops/image/channels.h"

#include "sampan/backend/matmul.h"
#include "sampan/base/error.h"
#include "sampan/ops/core/shapes.h"

namespace sampan::ops {
namespace {

Var reorder_channels(Var x, Index channels, bool to_last) {
  if (channels == 1 || x.width() == channels) return x;
  return emit(std::make_unique<ChannelOrderOp>(channels, to_last), {x}, rows_like(x, x.width()));
}

class TransposeChunks final : public ChunkKernel {
 public:
  TransposeChunks(const MatmulKernels& kernels, Index rows, Index columns)
      : kernels_(kernels), rows_(rows), columns_(columns) {}

  void run(const Chunk& chunk) const override {
    for (Index sample = 0; sample < chunk.samples; ++sample) {
      const Index at = sample * rows_ * columns_;
      kernels_.transpose({chunk.in[0] + at, columns_}, rows_, columns_, {chunk.out[0] + at, rows_});
    }
  }

  void run_parallel(const Chunk& chunk) const override {
    kernels_.transpose_batch(chunk.in[0], chunk.samples, rows_, columns_, chunk.out[0]);
  }

 private:
  const MatmulKernels& kernels_;
  Index rows_;
  Index columns_;
};

}  // namespace

void ChannelOrderOp::shape(Call& call) const {
  pixels_per_row(call, 0, channels_);
  call.out() = call.in(0).dense_like();
}

std::unique_ptr<ChunkKernel> ChannelOrderOp::chunk_kernel(const Call& call) const {
  const Index pixels = call.in(0).width / channels_;
  return std::make_unique<TransposeChunks>(*call.backend().matmul, to_last_ ? channels_ : pixels,
                                           to_last_ ? pixels : channels_);
}

void ChannelOrderOp::compute(Call& call) const {
  shape(call);
  call.allocate();
  const Value& x = call.in(0);
  const Index pixels = x.width / channels_;
  call.backend().matmul->transpose_batch(x.row(0), x.rows, to_last_ ? channels_ : pixels,
                                         to_last_ ? pixels : channels_, call.out().row(0));
}

void ChannelOrderOp::gradient(Backward& backward) const {
  backward.add(0, reorder_channels(backward.d(0), channels_, !to_last_));
}

Var to_channels_last(Var x, Index channels) { return reorder_channels(x, channels, true); }

Var to_channels_first(Var x, Index channels) { return reorder_channels(x, channels, false); }

Var for_each_pixel(Var x, Index channels, FunctionRef<Var(Var)> function) {
  const Var last = to_channels_last(x, channels);
  return to_channels_first(join_rows(function(split_rows(last, channels)), last, x.width()),
                           channels);
}

Index pixels_per_row(const Call& call, int input, Index channels) {
  const Index width = call.in(input).width;
  if (width % channels == 0) return width / channels;
  throw DataError(text(call.title(), " needs rows that divide into ", channels, " channels, but ",
                       call.source(input), " gives rows of ", width, " numbers"));
}

}  // namespace sampan::ops

#pragma once

#include "sampan/ops/image/chain.h"

// Images whose rows are [pixels][channels]. Users, and most ops, see [channels][pixels].

namespace sampan::ops {

// Transposes each row.
class ChannelOrderOp final : public Op, public Chainable {
 public:
  ChannelOrderOp(Index channels, bool to_last)
      : Op(to_last ? "to_channels_last" : "to_channels_first"),
        channels_(channels),
        to_last_(to_last) {}

  Index channels() const { return channels_; }
  bool to_last() const { return to_last_; }

  OpAttributes attributes() const override { return {{"channels", channels_}}; }
  void compute(Call& call) const override;
  void gradient(Backward& backward) const override;
  ChainTraits chain_traits() const override { return {}; }
  void shape(Call& call) const override;
  std::unique_ptr<ChunkKernel> chunk_kernel(const Call& call) const override;

 private:
  Index channels_;
  bool to_last_;
};

// Both are x itself where the two orders are known to be the same.
Var to_channels_last(Var x, Index channels);
Var to_channels_first(Var x, Index channels);

// Applies a function that keeps the width to rows that each hold the channels of one pixel.
Var for_each_pixel(Var x, Index channels, FunctionRef<Var(Var)> function);

// The pixels in each row of that input. Throws unless its rows divide into the channels.
Index pixels_per_row(const Call& call, int input, Index channels);

}  // namespace sampan::ops

#pragma once

#include <optional>

#include "sampan/backend/elementwise.h"
#include "sampan/backend/matmul.h"
#include "sampan/graph/op.h"

namespace sampan::ops {

// epilogue(x * W + bias + addend)
class MatmulOp final : public RangeOp {
 public:
  static constexpr int kX = 0, kWeights = 1, kBias = 2, kAddend = 3;

  explicit MatmulOp(bool transposed, std::optional<ElementwiseProgram> epilogue = {});

  bool transposed() const { return transposed_; }
  bool has_epilogue() const { return epilogue_.has_value(); }

  OpAttributes attributes() const override { return {{"transposed", transposed_}}; }
  void shape(Call& call) const override;
  void run(const Call& call, Range rows) const override;
  void run_parallel(const Call& call, Range rows) const override;
  void gradient(Backward& backward) const override;
  bool may_overwrite(int /*output*/, int input) const override { return input == kAddend; }
  WeightBlocks weight_blocks(int input, Index rows, Index width) const override;

 private:
  WeightBlock block_of(Index rows, Index width) const;
  WeightView weights_of(const Call& call) const;
  Matmul describe(const Call& call, Range rows) const;

  bool transposed_;
  std::optional<ElementwiseProgram> epilogue_;
};

// x * W + bias, for dense or sparse x. The bias is optional.
Var matmul(Var x, Var weights, Var bias = {});
// x * transpose(W) + bias, where W has `width` rows.
Var transposed_matmul(Var x, Var weights, Index width, Var bias = {});

}  // namespace sampan::ops

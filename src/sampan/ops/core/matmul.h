#pragma once

#include <optional>

#include "sampan/backend/elementwise.h"
#include "sampan/backend/matmul.h"
#include "sampan/backend/pack_cache.h"
#include "sampan/graph/op.h"

namespace sampan::ops {

// epilogue(x * W + bias + addend)
class MatmulOp final : public RangeOp {
 public:
  static constexpr int kX = 0, kWeights = 1, kBias = 2, kAddend = 3;

  explicit MatmulOp(bool transposed, std::optional<ElementwiseProgram> epilogue = {});

  bool transposed() const { return transposed_; }
  bool has_epilogue() const { return epilogue_.has_value(); }

  void shape(Call& call) const override;
  void run(const Call& call, Range rows) const override;
  void run_parallel(const Call& call, Range rows) const override;
  void gradient(Backward& backward) const override;
  bool may_overwrite(int /*output*/, int input) const override { return input == kAddend; }
  bool runs_on_gpu() const override { return true; }

 private:
  void finish(const Call& call, Range rows) const;

  bool transposed_;
  std::optional<ElementwiseProgram> epilogue_;
};

// x * W + bias, for dense or sparse x. The bias is optional.
Var matmul(Var x, Var weights, Var bias = {});
// x * transpose(W) + bias, where W has `width` rows.
Var transposed_matmul(Var x, Var weights, Index width, Var bias = {});

// For ops that hold a product.
// The packed form of part of `weights`, from its cache if it has one.
Array<Real> packed(const Backend& backend, const Value& weights, const WeightView& view);
Range all_panels(const Backend& backend, Index columns);
// On all threads.
void multiply_parallel(const Backend& backend, const Matmul& matmul);
void multiply_parallel(const Backend& backend, const TransposedMatmul& matmul);
// Sets `sums` to the sum of what `part` writes for ranges of [0, rows), found on all threads.
void sum_over_rows(const Backend& backend, Index rows, Index row_cost, std::span<Real> sums,
                   FunctionRef<void(Range, Real*)> part);

}  // namespace sampan::ops

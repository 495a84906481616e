#include "sampan/ops/sequence/positions.h"

#include "sampan/base/error.h"
#include "sampan/graph/op.h"

namespace sampan::ops {
namespace {

class PositionsOp final : public RangeOp {
 public:
  PositionsOp(Index max_length, Index offset, std::optional<Index> padding_id)
      : RangeOp("positions", Split::kSamples,
                {.differentiable = false, .shape_only = padding_id ? 0 : input_bit(0)}),
        max_length_(max_length),
        offset_(offset),
        padding_id_(padding_id) {}

  void shape(Call& call) const override {
    const Value& x = call.in(0);
    const std::vector<Index>& starts = x.structure->inner_starts();
    for (std::size_t i = 1; i < starts.size(); ++i) {
      if (starts[i] - starts[i - 1] <= max_length_) continue;
      throw DataError(text(call.title(), ": sample ", x.batch_sample(starts[i - 1]),
                           " has a sequence of ", starts[i] - starts[i - 1],
                           " steps, but max_length is ", max_length_));
    }
    call.out() = Value::id_column(x.structure);
  }

  void run(const Call& call, Range samples) const override {
    const Value& x = call.in(0);
    const std::vector<Index>& starts = x.structure->inner_starts();
    const Range sequences = x.structure->inner_of(samples);
    for (Index i = sequences.begin; i < sequences.end; ++i) {
      for (Index row = starts[i], next = offset_; row < starts[i + 1]; ++row) {
        call.out().ids[row] = padding_id_ && x.ids[row] == *padding_id_ ? offset_ - 1 : next++;
      }
    }
  }

  OpAttributes attributes() const override {
    OpAttributes all{{"offset", offset_}};
    if (padding_id_) all["padding_id"] = *padding_id_;
    return all;
  }

 private:
  Index max_length_;
  Index offset_;
  std::optional<Index> padding_id_;
};

}  // namespace

Var positions(Var x, Index max_length, Index offset, std::optional<Index> padding_id) {
  return emit(std::make_unique<PositionsOp>(max_length, offset, padding_id),
              {padding_id ? x : x.layout()}, rows_like(x, 1, Kind::kIds));
}

}  // namespace sampan::ops

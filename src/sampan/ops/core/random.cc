#include "sampan/ops/core/random.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "sampan/backend/rows.h"
#include "sampan/base/error.h"
#include "sampan/graph/op.h"

namespace sampan::ops {
namespace {

// Works on each row of input 0 with that row's key. The keys follow the structure of input 1.
class RandomOp : public RangeOp {
 public:
  RandomOp(std::string_view name, RandomKey layer, Traits traits)
      : RangeOp(name, Split::kSamples, traits), layer_(layer) {}

  void run(const Call& call, Range samples) const final {
    const Structure& structure = *call.out().structure;
    draw(call, structure.rows_of(samples), SampleKeys(call, layer_, structure, samples).rows());
  }

 protected:
  RandomKey layer() const { return layer_; }
  virtual void draw(const Call& call, Range rows, const RowKeys& keys) const = 0;

 private:
  Index effort() const final { return 2; }

  RandomKey layer_;
};

class DropoutOp final : public RandomOp, public Dropout {
 public:
  DropoutOp(Real rate, RandomKey layer)
      : RandomOp("dropout", layer, {.shape_only = input_bit(1)}), rate_(rate) {}

  void shape(Call& call) const override {
    call.out() = call.in(0).dense_like();
    call.out().structure = call.in(1).structure;
  }

  void gradient(Backward& backward) const override {
    backward.add(0, emit(std::make_unique<DropoutOp>(rate_, layer()),
                         {backward.d(0), backward.in(1)}, backward.in(0).type()));
  }

  bool may_overwrite(int /*output*/, int input) const override { return input == 0; }

 private:
  void draw(const Call& call, Range rows, const RowKeys& keys) const override {
    call.backend().rows->dropout(call.in(0).row(rows.begin), keys, rate_, rows.size(),
                                 call.out().width, call.out().row(rows.begin));
  }

  Real rate_;
};

class SampleIdsOp final : public RandomOp {
 public:
  explicit SampleIdsOp(RandomKey layer)
      : RandomOp("sample_ids", layer,
                 {.differentiable = false, .shape_only = input_bit(1), .host_memory = true}) {}

  void shape(Call& call) const override { call.out() = Value::id_column(call.in(1).structure); }

 private:
  void draw(const Call& call, Range rows, const RowKeys& keys) const override {
    for (Index r = rows.begin; r < rows.end; ++r) draw_row(call, r, keys[r - rows.begin]);
  }

  static void draw_row(const Call& call, Index row, RandomKey key) {
    const Value& p = call.in(0);
    call.check_no_nan(0, {row, row + 1});
    const double total = std::accumulate(p.row(row), p.row(row + 1), 0.0);
    const auto negative = [](Real chance) { return chance < 0; };
    if (std::any_of(p.row(row), p.row(row + 1), negative) || total == 0 || std::isinf(total)) {
      throw DataError(text(call.title(), " draws from probabilities, but in sample ",
                           p.batch_sample(row), " those of ", call.source(0),
                           " are negative, infinite or all 0; give that layer a Softmax"));
    }
    double rest = key.uniform(0) * total;
    Index column = 0;
    for (; column + 1 < p.width; ++column) {
      rest -= p.row(row)[column];
      if (rest < 0) break;
    }
    call.out().ids[row] = column;
  }
};

}  // namespace

Var dropout(Var x, Real rate, std::string_view layer) {
  return emit(std::make_unique<DropoutOp>(rate, RandomKey().child(layer)), {x, x.layout()},
              x.type());
}

Var sample_ids(Var probabilities, std::string_view layer) {
  return emit(std::make_unique<SampleIdsOp>(RandomKey().child(layer)),
              {probabilities, probabilities.layout()}, rows_like(probabilities, 1, Kind::kIds));
}

RandomKey row_key(const Call& call, RandomKey layer, const Structure& structure, Index sample,
                  Index row) {
  return RowKeys::derive(call.context->options->key.child(layer.bits()),
                         structure.origin(sample).key, row - structure.first_row(sample));
}

SampleKeys::SampleKeys(const Call& call, RandomKey layer, const Structure& structure, Range samples)
    : layer_(call.context->options->key.child(layer.bits())),
      samples_{samples.size(),
               structure.level() == 0 ? nullptr : structure.starts().data() + samples.begin} {
  origins_.reserve(samples.size());
  for (Index sample = samples.begin; sample < samples.end; ++sample)
    origins_.push_back(structure.origin(sample).key);
}

}  // namespace sampan::ops

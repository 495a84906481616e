#include "sampan/ops/core/random.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "sampan/backend/device_batch.h"
#include "sampan/backend/rows.h"
#include "sampan/base/error.h"
#include "sampan/graph/op.h"

namespace sampan::ops {
namespace {

// Works on each row of input 0 with that row's key. The keys follow the structure of input 1.
class RandomOp : public RangeOp {
 public:
  RandomOp(std::string_view name, RandomKey layer, bool differentiable)
      : RangeOp(name, Split::kSamples,
                {.differentiable = differentiable, .shape_only = input_bit(1)}),
        layer_(layer) {}

  void run(const Call& call, Range samples) const override {
    const Structure& structure = *call.out().structure;
    for (Index sample = samples.begin; sample < samples.end; ++sample) {
      const Range rows = structure.rows_of(sample);
      for (Index r = rows.begin; r < rows.end; ++r) {
        draw(call, r, row_key(call, layer_, structure, sample, r));
      }
    }
  }

 protected:
  RandomKey layer() const { return layer_; }
  virtual void draw(const Call& call, Index row, RandomKey key) const = 0;

 private:
  Index effort() const final { return 2; }

  RandomKey layer_;
};

class DropoutOp final : public RandomOp {
 public:
  DropoutOp(Real rate, RandomKey layer) : RandomOp("dropout", layer, true), rate_(rate) {}

  void shape(Call& call) const override {
    call.out() = call.in(0).dense_like();
    call.out().structure = call.in(1).structure;
  }

  void run(const Call& call, Range samples) const override {
    if (call.gpu() == nullptr) {
      RandomOp::run(call, samples);
      return;
    }
    const Structure& structure = *call.out().structure;
    std::vector<RandomKey> keys;
    for (Index sample = samples.begin; sample < samples.end; ++sample) {
      const Range rows = structure.rows_of(sample);
      for (Index r = rows.begin; r < rows.end; ++r)
        keys.push_back(row_key(call, layer(), structure, sample, r));
    }
    const Index first = structure.first_row(samples.begin);
    call.gpu()->batch->dropout(call.in(0).row(first), keys.data(), rate_, std::ssize(keys),
                               call.out().width, call.out().row(first));
  }

  void gradient(Backward& backward) const override {
    backward.add(0, emit(std::make_unique<DropoutOp>(rate_, layer()),
                         {backward.d(0), backward.in(1)}, backward.in(0).type()));
  }

  bool may_overwrite(int /*output*/, int input) const override { return input == 0; }

  bool runs_on_gpu() const override { return true; }

 private:
  void draw(const Call& call, Index row, RandomKey key) const override {
    call.backend().rows->dropout(call.in(0).row(row), key, rate_, call.out().width,
                                 call.out().row(row));
  }

  Real rate_;
};

class SampleIdsOp final : public RandomOp {
 public:
  explicit SampleIdsOp(RandomKey layer) : RandomOp("sample_ids", layer, false) {}

  void shape(Call& call) const override { call.out() = Value::id_column(call.in(1).structure); }

 private:
  void draw(const Call& call, Index row, RandomKey key) const override {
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
  return call.context->options->key.child(layer.bits())
      .child(structure.origin(sample).key.bits())
      .child(row - structure.first_row(sample));
}

}  // namespace sampan::ops

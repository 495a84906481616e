#include "sampan/ops/sequence/self_attention.h"

#include <cmath>

#include "sampan/backend/self_attention.h"
#include "sampan/graph/op.h"
#include "sampan/ops/core/random.h"
#include "sampan/ops/core/reductions.h"
#include "sampan/ops/core/shapes.h"

namespace sampan::ops {
namespace {

// Its first inputs are q, k, v and the bias.
class SelfAttentionBase : public RangeOp {
 public:
  SelfAttentionBase(std::string_view name, SelfAttentionSettings settings)
      : RangeOp(name, Split::kSamples), settings_(std::move(settings)) {}

  // The back end divides the work, by heads too.
  void run_parallel(const Call& call, Range samples) const final { run(call, samples); }

  void run(const Call& call, Range samples) const final {
    if (samples.empty()) return;
    const SampleKeys keys(call, settings_.layer, *call.in(kQ).structure,
                          settings_.dropout > 0 ? samples : Range());
    const auto sequences = [&](int input) {
      const Structure& structure = *call.in(input).structure;
      const Range inner = structure.inner_of(samples);
      return Segments{inner.size(), structure.inner_starts().data() + inner.begin};
    };
    attend(call, {.queries = sequences(kQ),
                  .keys = sequences(kK),
                  .heads = settings_.heads,
                  .head_size = call.in(kQ).width / settings_.heads,
                  .causal = settings_.causal,
                  .q = call.in(kQ).row(0),
                  .k = call.in(kK).row(0),
                  .v = call.in(kV).row(0),
                  .bias = call.optional_row(kTable),
                  .bias_rows = call.has(kTable) ? call.in(kTable).rows : 0,
                  .buckets = settings_.buckets,
                  .dropout = settings_.dropout,
                  .dropout_keys = keys.rows()});
  }

 protected:
  static constexpr int kQ = 0, kK = 1, kV = 2, kTable = 3;

  const SelfAttentionSettings& settings() const { return settings_; }
  virtual void attend(const Call& call, const SelfAttention& attention) const = 0;

 private:
  SelfAttentionSettings settings_;
};

// Outputs: the gradients of q, k and v, and optionally each query's share of that of the bias.
class SelfAttentionGradientOp final : public SelfAttentionBase {
 public:
  explicit SelfAttentionGradientOp(SelfAttentionSettings settings)
      : SelfAttentionBase("self_attention_gradient", std::move(settings)) {}

  void shape(Call& call) const override {
    for (const int input : {kQ, kK, kV}) call.out(input) = call.in(input).dense_like();
    if (call.outputs.size() > kTable)
      call.out(kTable) = call.in(kQ).with_width(call.in(kTable).size());
  }

 private:
  void attend(const Call& call, const SelfAttention& attention) const override {
    call.backend().self_attention->gradient(
        attention, call.inputs.back()->row(0),
        {call.out(kQ).row(0), call.out(kK).row(0), call.out(kV).row(0),
         call.outputs.size() > kTable ? call.out(kTable).row(0) : nullptr});
  }
};

class SelfAttentionOp final : public SelfAttentionBase, public AttendsWithinSequences {
 public:
  explicit SelfAttentionOp(SelfAttentionSettings settings)
      : SelfAttentionBase("self_attention", std::move(settings)) {}

  void shape(Call& call) const override { call.out() = call.in(kQ).dense_like(); }

  void gradient(Backward& backward) const override {
    std::vector<Type> types;
    for (const int input : {kQ, kK, kV}) types.push_back(backward.in(input).type());
    if (backward.wants(kTable)) types.push_back(rows_like(backward.in(kQ), kVaries));
    const std::vector<Var> results = backward.d(0).graph->add(
        std::make_unique<SelfAttentionGradientOp>(settings()),
        {backward.in(kQ), backward.in(kK), backward.in(kV), backward.in(kTable), backward.d(0)},
        types);
    for (const int input : {kQ, kK, kV}) backward.add(input, results[input]);
    if (backward.wants(kTable))
      backward.add(kTable, recut(column_sums(results[kTable]), settings().heads));
  }

  OpAttributes attributes() const override {
    return {{"heads", settings().heads},
            {"causal", settings().causal},
            {"buckets", settings().buckets}};
  }

 private:
  void attend(const Call& call, const SelfAttention& attention) const override {
    call.backend().self_attention->attend(attention, call.out().row(0));
  }
};

}  // namespace

Var self_attention(Var q, Var k, Var v, Var bias, SelfAttentionSettings settings) {
  return emit(std::make_unique<SelfAttentionOp>(std::move(settings)), {q, k, v, bias},
              rows_like(q, q.width()));
}

std::vector<Index> relative_buckets(Index count, Index max_distance) {
  const Index half = count / 2;
  const Index exact = half / 2;
  const auto growth = [&](Index distance) {
    return std::log(static_cast<double>(distance) / static_cast<double>(exact));
  };
  std::vector<Index> buckets;
  for (Index offset = -max_distance; offset <= max_distance; ++offset) {
    Index bucket = std::abs(offset);
    if (bucket > exact) {
      // A distance on the very border must not be rounded into the bucket below.
      const double place =
          (growth(bucket) / growth(max_distance) * static_cast<double>(half - exact)) + 1e-9;
      bucket = std::min(exact + static_cast<Index>(place), half - 1);
    }
    buckets.push_back(offset > 0 ? half + bucket : bucket);
  }
  return buckets;
}

}  // namespace sampan::ops

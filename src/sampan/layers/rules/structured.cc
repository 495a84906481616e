// Costs and decisions over whole sequences.

#include "sampan/layers/rules/rules.h"
#include "sampan/ops/core/require.h"
#include "sampan/ops/structured/crf.h"
#include "sampan/ops/structured/ranking.h"

namespace sampan {
namespace {

Var dense_sequence(const Layer& layer, int input, int level = 1) {
  layer.sequence(input, level);
  return layer.dense(input);
}

Var chain_weights(const Layer& layer) {
  const Index tags = layer.attrs().integer("size");
  return layer.weight(0, kCrfTransitionRow + tags, tags);
}

Var crf(Layer& layer) {
  return layer.cost(
      ops::crf_cost(dense_sequence(layer, 0), layer.ids("label"), chain_weights(layer)));
}

Var crf_decoding(Layer& layer) {
  const Var weights = chain_weights(layer);
  const Index tags = weights.width();
  std::vector<Index> allowed = layer.attrs().integers("allowed");
  if (!allowed.empty() && std::ssize(allowed) != tags * tags) {
    layer.fail("allowed has ", allowed.size(), " entries, but must be ", tags, " by ", tags);
  }
  const auto end_tags = [&](const char* name) {
    std::vector<Index> flags = layer.attrs().integers(name);
    if (!flags.empty() && std::ssize(flags) != tags) {
      layer.fail(name, " has ", flags.size(), " entries, but must have ", tags);
    }
    return flags;
  };
  const Var path = ops::crf_best_path(dense_sequence(layer, 0), weights,
                                      {std::move(allowed), end_tags("first"), end_tags("last")});
  if (!layer.has("label")) return path;
  layer.extras().ids = path;
  return ops::crf_mistakes(path, layer.ids("label"), tags);
}

Var lambda_cost(Layer& layer) {
  const Index top = layer.count("NDCG_num");
  return layer.cost(ops::lambda_rank(ops::require_width(dense_sequence(layer, 0), 1),
                                     ops::require_width(layer.dense("score"), 1), top,
                                     layer.attrs().integer("max_sort_size", -1)));
}

Var cross_entropy_over_beam(Layer& layer) {
  std::vector<ops::SearchStage> stages;
  for (const int first : layer.positions("candidate_scores")) {
    stages.push_back({dense_sequence(layer, first, stages.empty() ? 1 : 2), layer.dense(first + 1),
                      layer.ids(first + 2)});
  }
  if (stages[0].scores.level() != 1) {
    layer.fail("its first stage needs ", level_name(1), " of scores, but ",
               layer.input_spec(0).title(), " gives ", level_name(2));
  }
  return layer.cost(ops::beam_cross_entropy(stages));
}

}  // namespace

Rules structured_rules() {
  return {
      {"crf", crf},
      {"crf_decoding", crf_decoding},
      {"lambda_cost", lambda_cost},
      {"cross_entropy_over_beam", cross_entropy_over_beam},
  };
}

}  // namespace sampan

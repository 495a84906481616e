#include "sampan/runtime/beam_results.h"

#include <algorithm>
#include <limits>

#include "sampan/base/error.h"
#include "sampan/layers/layer_index.h"

namespace sampan {
namespace {

Value filled_matrix(Index rows, Index width, Real item) {
  Value matrix = Value::matrix(rows, width);
  matrix.reals = Array<Real>::filled(checked_product(rows, width), item);
  return matrix;
}

}  // namespace

Index results_per_sample(const Description& description, std::string_view layer) {
  const LayerSpec* output = description.find(layer);
  if (output == nullptr || output->type != "group_output" || output->inputs.empty()) return 0;
  const LayerSpec* group = description.find(output->inputs[0]);
  if (group == nullptr || group->type != "beam_search") return 0;
  if (output->attrs.string("output") != token_layer(*group)) return 0;
  return group->attrs.integer("num_results_per_sample", group->attrs.integer("beam_size"));
}

LayerResult classic_layout(const LayerResult& result, Index most) {
  if (most == 0) return result;
  expect(result.ids && result.value && result.prob, "a search gives tokens and their scores");
  Value ids = *result.ids;
  const Structure& found = *result.ids->structure;
  const Value scores = filled_matrix(found.samples(), most, -std::numeric_limits<Real>::infinity());
  for (Index sample = 0; sample < found.samples(); ++sample) {
    const Range rows = result.prob->structure->rows_of(sample);
    std::copy_n(result.prob->row(rows.begin), rows.size(), scores.row(sample));
  }
  if (most == 1) {
    ids.structure = Structure::sequences(found.starts());
    return {.ids = ids, .prob = scores};
  }
  const std::vector<Index>& starts = found.inner_starts();
  const Index results = std::ssize(starts) - 1;
  const Value value = filled_matrix(found.rows() + results, 1, -1);
  ids.rows += 2 * results;
  ids.ids = Array<Index>::filled(ids.rows, -1);
  std::vector<Index> marked_starts{0};
  for (Index i = 0; i < results; ++i) {
    const Index length = starts[i + 1] - starts[i];
    ids.ids[marked_starts[i]] = length;
    std::copy_n(result.ids->ids.data() + starts[i], length, &ids.ids[marked_starts[i] + 1]);
    std::copy_n(result.value->row(starts[i]), length, value.row(starts[i] + i));
    marked_starts.push_back(marked_starts[i] + length + 2);
  }
  ids.structure = Structure::nested(found.first_parts(), std::move(marked_starts));
  return {value, ids, scores};
}

}  // namespace sampan

#include "sampan/capi/outputs.h"

#include <algorithm>
#include <limits>
#include <utility>

namespace sampan::capi {
namespace {

std::shared_ptr<Vector> narrowed(std::span<const Index> numbers) {
  const Array<int> items(std::ssize(numbers));
  for (Index i = 0; i < items.size(); ++i) {
    if (!std::in_range<int>(numbers[i])) {
      fail(kPD_OUT_OF_RANGE, "the output has the id or offset ", numbers[i],
           ", which no int can hold");
    }
    items[i] = static_cast<int>(numbers[i]);
  }
  return Vector::owning(items);
}

std::shared_ptr<Matrix> filled(Index height, Index width, Real item) {
  return std::make_shared<Matrix>(
      Matrix{Matrix::Storage::kDense, height, width,
             Array<Real>::filled(checked_product(height, width), item)});
}

// A copy, since the caller may write to it and a value may share its memory with a parameter.
std::shared_ptr<Matrix> copied(const Value& value) {
  const Value dense = to_dense(value);
  return std::make_shared<Matrix>(
      Matrix{Matrix::Storage::kDense, dense.rows, dense.width,
             Array<Real>::copy_of({dense.row(0), dense.row(dense.rows)})});
}

std::shared_ptr<Matrix> score_table(const Value& scores, Index results_per_sample) {
  const Structure& found = *scores.structure;
  const auto table =
      filled(found.samples(), results_per_sample, -std::numeric_limits<Real>::infinity());
  for (Index sample = 0; sample < found.samples(); ++sample) {
    const Range rows = found.rows_of(sample);
    std::copy_n(scores.row(rows.begin), rows.size(), &table->reals[sample * results_per_sample]);
  }
  return table;
}

}  // namespace

Argument output_slot(const LayerResult& result) {
  Argument slot;
  if (result.value) slot.value = copied(*result.value);
  if (result.prob) slot.prob = copied(*result.prob);
  if (result.ids)
    slot.ids = narrowed({result.ids->ids.data(), result.ids->ids.data() + result.ids->size()});
  const std::optional<Value>& rows = result.ids ? result.ids : result.value;
  const int level = rows && rows->structure ? rows->structure->level() : 0;
  if (level >= 1) slot.starts[0] = narrowed(rows->structure->starts());
  if (level == 2) slot.starts[1] = narrowed(rows->structure->inner_starts());
  return slot;
}

Argument generation_slot(const LayerResult& result, Index results_per_sample) {
  expect(result.ids && result.value && result.prob, "a search gives tokens and their scores");
  const Value& tokens = *result.ids;
  const Structure& structure = *tokens.structure;
  Argument slot{.prob = score_table(*result.prob, results_per_sample)};
  if (results_per_sample == 1) {
    slot.ids = narrowed({tokens.ids.data(), tokens.ids.data() + tokens.size()});
    slot.starts[0] = narrowed(structure.starts());
    return slot;
  }
  // In the ids each result becomes its length, its tokens and -1; in the value -1 follows it.
  const std::vector<Index>& starts = structure.inner_starts();
  const Index results = std::ssize(starts) - 1;
  slot.value = filled(tokens.rows + results, 1, -1);
  std::vector<Index> ids;
  std::vector<Index> result_starts{0};
  for (Index i = 0; i < results; ++i) {
    const Index length = starts[i + 1] - starts[i];
    ids.push_back(length);
    ids.insert(ids.end(), tokens.ids.data() + starts[i], tokens.ids.data() + starts[i + 1]);
    ids.push_back(-1);
    result_starts.push_back(std::ssize(ids));
    std::copy_n(result.value->row(starts[i]), length, &slot.value->reals[starts[i] + i]);
  }
  std::vector<Index> sample_starts = structure.first_parts();
  for (Index& start : sample_starts) start = result_starts[start];
  slot.ids = narrowed(ids);
  slot.starts = {narrowed(sample_starts), narrowed(result_starts)};
  return slot;
}

}  // namespace sampan::capi

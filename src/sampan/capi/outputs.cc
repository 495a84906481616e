#include "sampan/capi/outputs.h"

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

// A copy, since the caller may write to it and a value may share its memory with a parameter.
std::shared_ptr<Matrix> copied(const Value& value) {
  const Value dense = to_dense(value);
  return std::make_shared<Matrix>(
      Matrix{Matrix::Storage::kDense, dense.rows, dense.width,
             Array<Real>::copy_of({dense.row(0), dense.row(dense.rows)})});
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

}  // namespace sampan::capi

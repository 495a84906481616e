#include "sampan/ops/structured/edit_distance.h"

#include <algorithm>
#include <vector>

#include "sampan/graph/op.h"
#include "sampan/ops/registry.h"

namespace sampan::ops {
namespace {

// Inputs: the ids that were found, and the true ones.
class EditDistanceOp final : public Op {
 public:
  EditDistanceOp() : Op("edit_distance", {.differentiable = false}) {}

  void compute(Call& call) const override {
    call.check_same_samples(0, 1);
    for (const int input : {0, 1}) call.check_width(input, 1);
    call.out() = Value::dense(call.in(0).structure->collapsed(), 1);
    call.allocate();
    std::vector<Real> distances(call.out().rows);
    for (Index sample = 0; sample < call.out().rows; ++sample) {
      const auto ids = [&](int input) {
        const Range rows = call.in(input).structure->rows_of(sample);
        return std::span<const Index>(call.in(input).ids.data() + rows.begin, rows.size());
      };
      distances[sample] = static_cast<Real>(edits_between(ids(1), ids(0)).total());
    }
    put_reals(distances, call.out().row(0));
  }
};

Var edit_distance(const OpArguments& op) {
  return emit(std::make_unique<EditDistanceOp>(), op.inputs, per_sample(op.inputs[0], 1));
}

}  // namespace

// Each cell carries the counts of the path that tracing back from it would take, so two rows of the
// table are enough.
Edits edits_between(std::span<const Index> truth, std::span<const Index> found) {
  std::vector<Edits> above(found.size() + 1);
  for (Index j = 0; j < std::ssize(above); ++j) above[j].insertions = j;
  std::vector<Edits> row(above.size());
  for (const Index label : truth) {
    row[0] = {.deletions = above[0].deletions + 1};
    for (std::size_t j = 1; j < row.size(); ++j) {
      const Index diagonal = above[j - 1].total();
      const Index least = std::min({diagonal + (label == found[j - 1] ? 0 : 1),
                                    above[j].total() + 1, row[j - 1].total() + 1});
      if (least == diagonal || least == diagonal + 1) {
        row[j] = above[j - 1];
        row[j].substitutions += least - diagonal;
      } else if (least == above[j].total() + 1) {
        row[j] = above[j];
        ++row[j].deletions;
      } else {
        row[j] = row[j - 1];
        ++row[j].insertions;
      }
    }
    above.swap(row);
  }
  return above.back();
}

OpDefinitions edit_distance_ops() {
  return {{"edit_distance", {2, {}, edit_distance, input_bit(0) | input_bit(1)}}};
}

}  // namespace sampan::ops

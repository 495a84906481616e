#pragma once

#include <memory>
#include <vector>

#include "sampan/base/buffer.h"
#include "sampan/graph/dims.h"
#include "sampan/graph/structure.h"

namespace sampan {

class PackCache;
class Schedule;
struct CompactWeights;

enum class Kind : char {
  kDense,   // reals: [rows][width]
  kIds,     // ids: [rows][width]; the width is 1 for all that users see
  kSparse,  // row r has the entries [entry_starts[r], entry_starts[r + 1]) of ids and reals;
            // columns may be unsorted, and repeats add up
  kRowSet,  // zeros but for the rows in ids (rising, distinct), which are reals: [ids.size][width]
};

// A table whose rows can be read without holding it whole.
class RowProvider {
 public:
  virtual ~RowProvider() = default;
  // Writes the given rows, zeros for -1. Called from several threads at once.
  virtual void read(const Index* rows, Index count, Real* out) const = 0;
};

// Packed rows, never padded. Copies share their data, which is immutable once its op has run.
struct Value {
  Kind kind = Kind::kDense;
  Index rows = 0;
  Index width = 0;
  Array<Real> reals;
  Array<Index> ids;
  Array<Index> entry_starts;
  StructurePtr structure;  // null for parameters and their gradients
  // Where the batch decides them, as for images of any size: channels, depth, height and width.
  // Otherwise the graph knows a row's axes, and these may be empty.
  Dims dims;

  // Inside a loop, `reals` may hold only the rows from this one on: always go through row().
  Index window = 0;

  std::shared_ptr<PackCache> packs;               // a parameter's packed forms, for this version
  std::shared_ptr<const RowProvider> provider;    // a table that is given instead of `reals`
  std::shared_ptr<const CompactWeights> compact;  // weights that are given instead of `reals`
  std::shared_ptr<const Schedule> schedule;       // on the plan of a group

  // Shapes, with no data yet.
  static Value dense(StructurePtr structure, Index width);
  static Value id_column(StructurePtr structure, Index width = 1);
  static Value matrix(Index rows, Index width);
  Value dense_like() const;
  Value with_width(Index new_width) const;

  // Gives a dense or id value uninitialised data, unless it has data.
  void allocate();
  // Leaves only the shape.
  void drop_data();

  Real* row(Index r) const { return reals.data() + ((r - window) * width); }
  Index size() const { return rows * width; }
  Range entries_of(Index r) const { return {entry_starts[r], entry_starts[r + 1]}; }
  // For messages: the index in the user's batch of the sample that holds this row.
  Index batch_sample(Index r) const { return structure->origin(structure->sample_of(r)).sample; }

  // Shares the data of these samples.
  Value slice(Range samples) const;
};

// Row i of the result is row index[i] of `source`; -1 gives zeros, the id -1 or an empty row.
Value gather(const Value& source, const Index* index, StructurePtr structure);

// The samples of all the pieces, of which there is at least one, in order.
Value join(const std::vector<Value>& pieces);

// The dense form of sparse rows or of a row set. A dense value is returned as it is.
Value to_dense(const Value& value);

// The sum of dense values and row sets of one size; a row set if all are.
Value sum(const std::vector<Value>& terms);

// The largest magnitude among its reals; infinity if one is NaN.
Real largest_magnitude(const Value& value);

}  // namespace sampan

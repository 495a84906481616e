#pragma once

#include <span>
#include <vector>

#include "sampan/graph/value.h"

namespace sampan {

// The order of a group's slots. The samples are dealt into shards, which threads run without ever
// waiting for each other. A shard's slots are step after step, with its samples by falling length,
// so each step is a contiguous range whose samples are a prefix of those of the step before.
class Schedule {
 public:
  // `sequences` is of level 1, with a row for each step.
  Schedule(StructurePtr sequences, int most_shards);

  const StructurePtr& sequences() const { return sequences_; }
  // Level 0, with a row for each slot.
  const StructurePtr& slots() const { return slots_; }
  // For each slot, its sample.
  const Array<Index>& owners() const { return owners_; }
  // For each slot, its row of sequences(), whose steps run last to first if `reverse`.
  Array<Index> positions(bool reverse) const;

  // There is always a shard, and each has a step, if only an empty one.
  Index shard_count() const { return static_cast<Index>(shards_.size()); }
  // The slots of each of a shard's steps.
  std::span<const Range> steps(Index shard) const { return shards_[shard]; }

 private:
  StructurePtr sequences_;
  StructurePtr slots_;
  Array<Index> owners_;
  std::vector<std::vector<Range>> shards_;
};

// Rows to take from a value, with the structure that they form. -1 stands for zeros.
struct Selection {
  StructurePtr structure;
  Array<Index> index;
};

// Whole samples, in any order and as often as wanted.
StructurePtr structure_of_samples(const Structure& source, const Array<Index>& samples,
                                  OriginsPtr origins);
Value gather_samples(const Value& source, const Array<Index>& samples, OriginsPtr origins);

}  // namespace sampan

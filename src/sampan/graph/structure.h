#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sampan/base/random.h"
#include "sampan/base/types.h"

namespace sampan {

// Inside a group, a "sample" is one step of one sample of the batch. This says of which.
struct Origin {
  Index sample = 0;  // in the user's batch, for error messages
  RandomKey key;     // differs for each sample and step
};

class Structure;
using StructurePtr = std::shared_ptr<const Structure>;
using OriginsPtr = std::shared_ptr<const std::vector<Origin>>;

// How the rows of a value make up samples. Immutable, and always on the host. Every list of starts
// begins with 0, never falls, and ends with the total. Empty sequences are ordinary.
class Structure {
 public:
  // Level 0: one row for each sample.
  static StructurePtr flat(Index samples, OriginsPtr origins = nullptr);
  // Level 1: `starts` counts rows.
  static StructurePtr sequences(std::vector<Index> starts, OriginsPtr origins = nullptr);
  // Level 2: `first_parts` counts sub-sequences ("parts"), and `part_starts` counts rows.
  static StructurePtr nested(std::vector<Index> first_parts, std::vector<Index> part_starts,
                             OriginsPtr origins = nullptr);
  // The samples of all the pieces, which have one level, in order.
  static StructurePtr join(const std::vector<StructurePtr>& pieces);

  int level() const { return level_; }
  Index samples() const { return samples_; }
  Index rows() const { return first_row(samples_); }

  Index first_row(Index sample) const { return level_ == 0 ? sample : starts_[sample]; }
  Range rows_of(Index sample) const { return {first_row(sample), first_row(sample + 1)}; }
  Range rows_of(Range samples) const { return {first_row(samples.begin), first_row(samples.end)}; }
  Index sample_of(Index row) const;

  // Levels 1 and 2: each sample's first row.
  const std::vector<Index>& starts() const { return starts_; }
  // Level 2: each sample's first part.
  const std::vector<Index>& first_parts() const { return first_parts_; }
  // Levels 1 and 2: the first row of each innermost sequence.
  const std::vector<Index>& inner_starts() const { return level_ == 2 ? part_starts_ : starts_; }
  // The innermost sequences of these samples.
  Range inner_of(Range samples) const {
    return level_ == 2 ? Range{first_parts_[samples.begin], first_parts_[samples.end]} : samples;
  }

  Origin origin(Index sample) const {
    return origins_ ? (*origins_)[sample] : Origin{sample, RandomKey().child(sample)};
  }
  const OriginsPtr& origins() const { return origins_; }

  // Level 0, with the same samples.
  StructurePtr collapsed() const { return flat(samples_, origins_); }
  StructurePtr slice(Range samples) const;

 private:
  int level_ = 0;
  Index samples_ = 0;
  std::vector<Index> starts_;
  std::vector<Index> first_parts_;
  std::vector<Index> part_starts_;
  OriginsPtr origins_;
};

// The first sample that two nested structures of as many samples cut into different parts.
std::optional<Index> first_unlike_nesting(const Structure& a, const Structure& b);
// Such as "[2, 1]", for messages.
std::string part_lengths_text(const Structure& nested, Index sample);

// "one row for each sample", "a sequence" or "a nested sequence", for messages.
const char* level_name(int level);

}  // namespace sampan

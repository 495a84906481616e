#pragma once

#include <array>
#include <compare>
#include <string_view>
#include <vector>

#include "sampan/base/types.h"

// Finding chunks, such as named entities, in sequences of tags.

namespace sampan::ops {

// An id is type * tags.size() + tag. The tags are Begin, Inside, End and Single.
struct ChunkScheme {
  std::string_view name;
  std::string_view tags;
};

// Descriptions name these by their positions.
inline constexpr std::array kChunkSchemes{ChunkScheme{"plain", "I"}, ChunkScheme{"IOB", "BI"},
                                          ChunkScheme{"IOE", "IE"}, ChunkScheme{"IOBES", "BIES"}};

struct ChunkCounts {
  Index predicted = 0;
  Index actual = 0;
  Index correct = 0;
};

class ChunkTags {
 public:
  ChunkTags(Index scheme, Index types, std::vector<Index> excluded_types);

  // The id of a row that is in no chunk, which is the highest.
  Index outside() const { return types_ * std::ssize(tags_); }
  // In these rows, which are one sequence.
  ChunkCounts count(const Index* predicted, const Index* actual, Range rows) const;

 private:
  struct Chunk {
    Index begin;
    Index end;
    Index type;

    auto operator<=>(const Chunk&) const = default;
  };

  bool continues(Index previous, Index id) const;
  // In rising order.
  std::vector<Chunk> chunks(const Index* ids, Range rows) const;

  std::string_view tags_;
  Index types_;
  std::vector<Index> excluded_;
};

}  // namespace sampan::ops

#include "sampan/graph/structure.h"

#include <algorithm>
#include <span>

namespace sampan {
namespace {

std::vector<Index> rebased(const std::vector<Index>& starts, Range runs) {
  std::vector<Index> result(starts.begin() + runs.begin, starts.begin() + runs.end + 1);
  for (Index& start : result) start -= starts[runs.begin];
  return result;
}

void append_runs(const std::vector<Index>& starts, std::vector<Index>& joined) {
  const Index base = joined.back();
  for (std::size_t i = 1; i < starts.size(); ++i) joined.push_back(base + starts[i]);
}

}  // namespace

StructurePtr Structure::flat(Index samples, OriginsPtr origins) {
  auto result = std::make_shared<Structure>();
  result->samples_ = samples;
  result->origins_ = std::move(origins);
  return result;
}

StructurePtr Structure::sequences(std::vector<Index> starts, OriginsPtr origins) {
  auto result = std::make_shared<Structure>();
  result->level_ = 1;
  result->samples_ = static_cast<Index>(starts.size()) - 1;
  result->starts_ = std::move(starts);
  result->origins_ = std::move(origins);
  return result;
}

StructurePtr Structure::nested(std::vector<Index> first_parts, std::vector<Index> part_starts,
                               OriginsPtr origins) {
  auto result = std::make_shared<Structure>();
  result->level_ = 2;
  result->samples_ = static_cast<Index>(first_parts.size()) - 1;
  result->starts_.reserve(first_parts.size());
  for (const Index part : first_parts) result->starts_.push_back(part_starts[part]);
  result->first_parts_ = std::move(first_parts);
  result->part_starts_ = std::move(part_starts);
  result->origins_ = std::move(origins);
  return result;
}

StructurePtr Structure::join(const std::vector<StructurePtr>& pieces) {
  auto origins = std::make_shared<std::vector<Origin>>();
  std::vector<Index> first_parts{0};
  std::vector<Index> inner_starts{0};
  for (const StructurePtr& piece : pieces) {
    for (Index sample = 0; sample < piece->samples(); ++sample) {
      origins->push_back(piece->origin(sample));
    }
    append_runs(piece->first_parts(), first_parts);
    append_runs(piece->inner_starts(), inner_starts);
  }
  const int level = pieces.front()->level();
  if (level == 0) return flat(static_cast<Index>(origins->size()), origins);
  if (level == 1) return sequences(std::move(inner_starts), origins);
  return nested(std::move(first_parts), std::move(inner_starts), origins);
}

Index Structure::sample_of(Index row) const {
  if (level_ == 0) return row;
  return std::upper_bound(starts_.begin(), starts_.end(), row) - starts_.begin() - 1;
}

StructurePtr Structure::slice(Range samples) const {
  auto origins = std::make_shared<std::vector<Origin>>();
  origins->reserve(samples.size());
  for (Index sample = samples.begin; sample < samples.end; ++sample) {
    origins->push_back(origin(sample));
  }
  if (level_ == 0) return flat(samples.size(), origins);
  if (level_ == 1) return sequences(rebased(starts_, samples), origins);
  return nested(rebased(first_parts_, samples), rebased(part_starts_, inner_of(samples)), origins);
}

std::optional<Index> first_unlike_nesting(const Structure& a, const Structure& b) {
  if (a.level() != 2 || b.level() != 2) return std::nullopt;
  const auto starts = [](const Structure& nested, Index sample) {
    const Range parts = nested.inner_of({sample, sample + 1});
    return std::span(nested.inner_starts()).subspan(parts.begin, parts.size() + 1);
  };
  for (Index sample = 0; sample < a.samples(); ++sample) {
    if (!std::ranges::equal(starts(a, sample), starts(b, sample))) return sample;
  }
  return std::nullopt;
}

std::string part_lengths_text(const Structure& nested, Index sample) {
  constexpr Index kMostShown = 20;
  const std::vector<Index>& starts = nested.inner_starts();
  const Range parts = nested.inner_of({sample, sample + 1});
  std::string list;
  for (Index i = parts.begin; i < std::min(parts.end, parts.begin + kMostShown); ++i) {
    list += (list.empty() ? "" : ", ") + std::to_string(starts[i + 1] - starts[i]);
  }
  return "[" + list + (parts.size() > kMostShown ? ", ...]" : "]");
}

const char* level_name(int level) {
  if (level == 0) return "one row for each sample (level 0)";
  return level == 1 ? "a sequence (level 1)" : "a nested sequence (level 2)";
}

}  // namespace sampan

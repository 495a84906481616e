#include "sampan/graph/schedule.h"

#include <algorithm>
#include <numeric>

namespace sampan {
namespace {

// A step reads all of the weights, which costs about as much as this many rows.
constexpr Index kStepCost = 2;
// Fewer slots than this are not worth waking a thread for.
constexpr Index kLeastShardSlots = 8;

// Each shard's samples, by falling length.
std::vector<std::vector<Index>> deal(const Structure& sequences, int most_shards) {
  const auto length = [&](Index sample) { return sequences.rows_of(sample).size(); };
  std::vector<Index> order(sequences.samples());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](Index sample) { return length(sample) == 0; });
  std::stable_sort(order.begin(), order.end(),
                   [&](Index a, Index b) { return length(a) > length(b); });

  const Index useful = std::min<Index>(std::ssize(order), sequences.rows() / kLeastShardSlots);
  std::vector<std::vector<Index>> shards(std::clamp<Index>(useful, 1, most_shards));
  std::vector<Index> loads(shards.size());
  for (const Index sample : order) {
    const auto shard = std::min_element(loads.begin(), loads.end()) - loads.begin();
    loads[shard] += length(sample) * (shards[shard].empty() ? 1 + kStepCost : 1);
    shards[shard].push_back(sample);
  }
  return shards;
}

}  // namespace

Schedule::Schedule(StructurePtr sequences, int most_shards)
    : sequences_(std::move(sequences)), owners_(sequences_->rows()) {
  auto origins = std::make_shared<std::vector<Origin>>();
  origins->reserve(owners_.size());
  Index slot = 0;
  for (std::vector<Index>& samples : deal(*sequences_, most_shards)) {
    std::vector<Range>& steps = shards_.emplace_back();
    while (steps.empty() || !samples.empty()) {
      const Index time = std::ssize(steps);
      steps.push_back({slot, slot + std::ssize(samples)});
      for (const Index sample : samples) {
        const Origin outer = sequences_->origin(sample);
        origins->push_back({outer.sample, outer.key.child(time)});
        owners_[slot++] = sample;
      }
      while (!samples.empty() && sequences_->rows_of(samples.back()).size() == time + 1) {
        samples.pop_back();
      }
    }
  }
  slots_ = Structure::flat(slot, std::move(origins));
}

Array<Index> Schedule::positions(bool reverse) const {
  Array<Index> result(owners_.size());
  for (const std::vector<Range>& steps : shards_) {
    for (Index time = 0; time < std::ssize(steps); ++time) {
      for (Index slot = steps[time].begin; slot < steps[time].end; ++slot) {
        const Range rows = sequences_->rows_of(owners_[slot]);
        result[slot] = reverse ? rows.end - 1 - time : rows.begin + time;
      }
    }
  }
  return result;
}

StructurePtr structure_of_samples(const Structure& source, const Array<Index>& samples,
                                  OriginsPtr origins) {
  if (source.level() == 0) return Structure::flat(samples.size(), std::move(origins));
  const std::vector<Index>& inner = source.inner_starts();
  std::vector<Index> first_parts{0};
  std::vector<Index> starts{0};
  for (const Index sample : samples) {
    const Range parts = source.inner_of({sample, sample + 1});
    for (Index part = parts.begin; part < parts.end; ++part) {
      starts.push_back(starts.back() + inner[part + 1] - inner[part]);
    }
    first_parts.push_back(std::ssize(starts) - 1);
  }
  if (source.level() == 1) return Structure::sequences(std::move(starts), std::move(origins));
  return Structure::nested(std::move(first_parts), std::move(starts), std::move(origins));
}

Value gather_samples(const Value& source, const Array<Index>& samples, OriginsPtr origins) {
  StructurePtr structure = structure_of_samples(*source.structure, samples, std::move(origins));
  const Array<Index> index(structure->rows());
  for (Index i = 0; i < samples.size(); ++i) {
    const Range rows = structure->rows_of(i);
    std::iota(index.data() + rows.begin, index.data() + rows.end,
              source.structure->first_row(samples[i]));
  }
  return gather(source, index.data(), std::move(structure));
}

}  // namespace sampan

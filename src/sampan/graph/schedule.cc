#include "sampan/graph/schedule.h"

#include <algorithm>
#include <numeric>
#include <optional>

namespace sampan {
namespace {

// Fewer slots than this are not worth waking a thread for.
constexpr Index kLeastShardSlots = 8;
// Samples in a shard beyond this many make no difference to how well it is filled.
constexpr Index kManySamples = 64;

// The time of a step with so many rows. It reads all the weights, which with fewer than five rows
// takes longer than its arithmetic.
constexpr Index step_cost(Index rows) {
  return rows == 0 ? 0 : std::max((5 * rows) + 7, (3 * rows) + 16);
}

// What a sample adds to a shard that holds `longer` samples, none of them shorter than it.
constexpr Index added_cost(Index length, Index longer) {
  return length * (step_cost(longer + 1) - step_cost(longer));
}

// For each sample, its shard; and the cost of the slowest shard.
struct Deal {
  std::vector<Index> shards;
  Index cost = 0;
};

// Each sample goes to the shard that has the least work so far. The lengths fall.
Deal deal_evenly(const std::vector<Index>& lengths, Index shards) {
  Deal deal;
  std::vector<Index> loads(shards);
  std::vector<Index> sizes(shards);
  for (const Index length : lengths) {
    const auto shard = std::min_element(loads.begin(), loads.end()) - loads.begin();
    loads[shard] += added_cost(length, sizes[shard]++);
    deal.cost = std::max(deal.cost, loads[shard]);
    deal.shards.push_back(shard);
  }
  return deal;
}

// Fills one shard after the other up to `limit`, each with the longest samples that fit. Long
// samples then share their steps, and only the first shard has a long tail of few rows.
std::optional<Deal> deal_by_length(const std::vector<Index>& lengths, Index shards, Index limit) {
  Deal deal{std::vector<Index>(lengths.size())};
  std::vector<Index> left(lengths.size());
  std::iota(left.begin(), left.end(), 0);
  for (Index shard = 0; shard < shards; ++shard) {
    Index load = 0;
    Index size = 0;
    for (auto next = left.begin(); next != left.end();) {
      const auto first = std::partition_point(next, left.end(), [&](Index sample) {
        return load + added_cost(lengths[sample], size) > limit;
      });
      for (next = first; next != left.end() && load + added_cost(lengths[*next], size) <= limit;
           ++next) {
        load += added_cost(lengths[*next], size++);
        deal.shards[*next] = shard;
      }
      next = left.erase(first, next);
    }
    deal.cost = std::max(deal.cost, load);
  }
  return left.empty() ? std::optional(std::move(deal)) : std::nullopt;
}

// Searches for the lowest limit that holds all samples, to within about a percent.
Deal best_deal(const std::vector<Index>& lengths, Index shards) {
  Deal best = deal_evenly(lengths, shards);
  if (shards == 1 || std::ssize(lengths) > kManySamples * shards) return best;
  for (Index low = best.cost * 3 / 4; best.cost - low > 1 + (best.cost / 128);) {
    const Index limit = (low + best.cost) / 2;
    if (std::optional<Deal> better = deal_by_length(lengths, shards, limit)) {
      best = std::move(*better);
    } else {
      low = limit;
    }
  }
  return best;
}

// Each shard's samples, by falling length.
std::vector<std::vector<Index>> deal(const Structure& sequences, int most_shards) {
  const auto length = [&](Index sample) { return sequences.rows_of(sample).size(); };
  std::vector<Index> order(sequences.samples());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](Index sample) { return length(sample) == 0; });
  std::stable_sort(order.begin(), order.end(),
                   [&](Index a, Index b) { return length(a) > length(b); });
  std::vector<Index> lengths(order.size());
  std::transform(order.begin(), order.end(), lengths.begin(), length);

  const Index useful = std::min<Index>(std::ssize(order), sequences.rows() / kLeastShardSlots);
  std::vector<std::vector<Index>> shards(std::clamp<Index>(useful, 1, most_shards));
  const Deal chosen = best_deal(lengths, std::ssize(shards));
  for (std::size_t i = 0; i < order.size(); ++i) shards[chosen.shards[i]].push_back(order[i]);
  while (shards.size() > 1 && shards.back().empty()) shards.pop_back();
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

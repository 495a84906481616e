// A block takes a sample step by step, with a thread for each tag.

#include "sampan/backend/cuda/kernels/log_sum.h"
#include "sampan/backend/cuda/kernels/reduce.h"
#include "sampan/backend/cuda/kernels/tables.h"

namespace sampan::cuda {
namespace {

struct Chain {
  Chain(const CrfBatch& batch, const StagedSegments& segments)
      : samples(segments.segments()),
        tags(batch.tags),
        scores(In(batch.scores) + (segments.first() * batch.tags)),
        weights(batch.weights) {}

  constexpr Real score(Index row, Index tag) const { return scores[(row * tags) + tag]; }
  constexpr Real start(Index tag) const { return weights[tag]; }
  constexpr Real end(Index tag) const { return weights[tags + tag]; }
  constexpr Real transition(Index from, Index to) const {
    return weights[((2 + from) * tags) + to];
  }

  DeviceSegments samples;
  Index tags;
  In scores;
  In weights;
};

// For each row and tag, the logarithm of the sum over the paths up to it (with its own score), and
// over those after it.
struct PathSums {
  Chain chain;
  View<double> before;
  View<double> after;

  SAMPAN_SHARED void step_forward(Index row, bool first, Index tag) const {
    LogSum sum;
    if (first) sum.add(chain.start(tag));
    for (Index from = 0; from < chain.tags && !first; ++from) {
      sum.add(before[((row - 1) * chain.tags) + from] + chain.transition(from, tag));
    }
    before[(row * chain.tags) + tag] = sum.value() + chain.score(row, tag);
  }

  SAMPAN_SHARED void step_backward(Index row, bool last, Index tag) const {
    LogSum sum;
    if (last) sum.add(chain.end(tag));
    for (Index to = 0; to < chain.tags && !last; ++to) sum.add(onward(row, tag, to));
    after[(row * chain.tags) + tag] = sum.value();
  }

  // Of the paths that go on from `tag` at that row to `next`.
  SAMPAN_SHARED double onward(Index row, Index tag, Index next) const {
    return after[((row + 1) * chain.tags) + next] + chain.transition(tag, next) +
           chain.score(row + 1, next);
  }

  SAMPAN_SHARED double total(Index sample) const {
    const Index last = chain.samples.end(sample) - 1;
    LogSum sum;
    for (Index tag = 0; tag < chain.tags; ++tag)
      sum.add(before[(last * chain.tags) + tag] + chain.end(tag));
    return sum.value();
  }
};

// The two directions run side by side; without `after`, only the forward one does.
void sum_paths(const PathSums& sums) {
  const DeviceSegments samples = sums.chain.samples;
  const Index directions = sums.after == nullptr ? 1 : 2;
  const BlockSize size = block_for(sums.chain.tags, 1);
  launch_blocks(directions * samples.count, size, [=] SAMPAN_SHARED(const Block& block) {
    const Index sample = block.number() % samples.count;
    const Range rows{samples.begin(sample), samples.end(sample)};
    for (Index t = 0; t < rows.end - rows.begin; ++t) {
      block.each(sums.chain.tags, [&](Index tag) {
        if (block.number() < samples.count) return sums.step_forward(rows.begin + t, t == 0, tag);
        sums.step_backward(rows.end - 1 - t, t == 0, tag);
      });
    }
  });
}

void crf_cost(const CrfBatch& batch, const Index* host_labels, Out costs) {
  const StagedSegments segments(batch.samples);
  const Chain chain(batch, segments);
  const Staged<Index> staged(host_labels + segments.first(), segments.items());
  const Scratch<double> before(segments.items() * chain.tags);
  const Ids labels = staged.view();
  // The gradient sums the paths again, and needs nothing kept.
  const Out filtered = Out(batch.filtered) + (segments.first() * chain.tags);
  const Out predicted = Out(batch.predicted) + (segments.first() * chain.tags);
  launch(segments.items() * chain.tags,
         [=] SAMPAN_SHARED(Index i) { filtered[i] = predicted[i] = 0; });
  const PathSums sums{chain, before.view(), {}};
  sum_paths(sums);
  reduce<Sum>(
      chain.samples, 1,
      [=] SAMPAN_SHARED(Index s, Index r, Index) {
        double score = chain.score(r, labels[r]);
        score += r == chain.samples.begin(s) ? chain.start(labels[r])
                                             : chain.transition(labels[r - 1], labels[r]);
        return Sum{r + 1 == chain.samples.end(s) ? score + chain.end(labels[r]) : score};
      },
      [=] SAMPAN_SHARED(Index s, Index, Sum labelled) {
        costs[s] =
            chain.samples.length(s) == 0 ? 0 : static_cast<Real>(sums.total(s) - labelled.value);
      });
}

// A row's sample, as the gradient needs it.
struct CrfRow {
  double total;
  Real scale;
  bool first;
  bool last;
};

// The probability of a tag or a pair of tags, less 1 if the labels have it.
struct Excess {
  PathSums sums;
  View<const CrfRow> rows;
  Ids labels;

  SAMPAN_SHARED Real of_tag(Index r, Index tag) const {
    const Index at = (r * sums.chain.tags) + tag;
    return exp_of(sums.before[at] + sums.after[at] - rows[r].total) -
           scalar::indicator(labels[r] == tag);
  }

  SAMPAN_SHARED Real of_pair(Index r, Index tag, Index next) const {
    const double paths = sums.before[(r * sums.chain.tags) + tag] + sums.onward(r, tag, next);
    return exp_of(paths - rows[r].total) -
           scalar::indicator(labels[r] == tag && labels[r + 1] == next);
  }

  SAMPAN_SHARED Real of_weight(Index r, Index weight_row, Index tag) const {
    if (weight_row >= 2) return rows[r].last ? 0 : of_pair(r, weight_row - 2, tag);
    return (weight_row == 0 ? rows[r].first : rows[r].last) ? of_tag(r, tag) : 0;
  }
};

void crf_gradient(const CrfBatch& batch, const Index* host_labels, In d_costs, Out d_scores,
                  Out d_weights) {
  const StagedSegments segments(batch.samples);
  const Chain chain(batch, segments);
  const Index tags = chain.tags;
  const Staged<Index> labels(host_labels + segments.first(), segments.items());
  const Scratch<double> before(segments.items() * tags);
  const Scratch<double> after(segments.items() * tags);
  const Scratch<CrfRow> scratch(segments.items());
  const View<CrfRow> rows = scratch.view();
  const PathSums sums{chain, before.view(), after.view()};
  sum_paths(sums);
  launch(segments.items(), [=] SAMPAN_SHARED(Index r) {
    const Index s = chain.samples.of(r);
    rows[r] = {sums.total(s), d_costs[s], r == chain.samples.begin(s),
               r + 1 == chain.samples.end(s)};
  });

  const Excess excess{sums, rows, labels.view()};
  const Out covered = d_scores + (segments.first() * tags);
  launch(segments.items(), tags, [=] SAMPAN_SHARED(Index r, Index tag) {
    covered[(r * tags) + tag] = rows[r].scale * excess.of_tag(r, tag);
  });
  reduce<Sum>(
      {1, segments.items()}, (2 + tags) * tags,
      [=] SAMPAN_SHARED(Index, Index r, Index at) {
        return Sum{rows[r].scale * excess.of_weight(r, at / tags, at % tags)};
      },
      [=] SAMPAN_SHARED(Index, Index at, Sum sum) {
        d_weights[at] = static_cast<Real>(sum.value);
      });
}

// The first of the best paths to a tag. A NaN wins, so that it reaches the end.
struct Arrival {
  double score = kNever;
  Index from = 0;

  SAMPAN_SHARED void consider(double candidate, Index tag) {
    if (!std::isnan(score) && !(candidate <= score)) *this = {candidate, tag};
  }
};

void crf_best_path(const CrfBatch& batch, const Index* host_allowed, Index* host_path) {
  const StagedSegments segments(batch.samples);
  const Chain chain(batch, segments);
  const DeviceSegments samples = chain.samples;
  const Index tags = chain.tags;
  const Staged<Index> staged(host_allowed, host_allowed != nullptr ? tags * tags : 0);
  const Ids allowed = host_allowed != nullptr ? Ids(staged.view()) : Ids();
  const Scratch<Arrival> lattice(segments.items() * tags);
  const View<Arrival> arrivals = lattice.view();
  launch_blocks(samples.count, block_for(tags, 1), [=] SAMPAN_SHARED(const Block& block) {
    const Index s = block.number();
    for (Index t = 0; t < samples.length(s); ++t) {
      block.each(tags, [&](Index tag) {
        const Index r = samples.begin(s) + t;
        Arrival best;
        if (t == 0) best.score = chain.start(tag);
        for (Index from = 0; from < tags && t > 0; ++from) {
          if (allowed != nullptr && allowed[(from * tags) + tag] == 0) continue;
          best.consider(arrivals[((r - 1) * tags) + from].score + chain.transition(from, tag),
                        from);
        }
        arrivals[(r * tags) + tag] = {best.score + chain.score(r, tag), best.from};
      });
    }
  });

  const Scratch<Index> found(segments.items());
  const View<Index> path = found.view();
  launch(samples.count, [=] SAMPAN_SHARED(Index s) {
    const Index last = samples.end(s) - 1;
    for (Index r = samples.begin(s); r <= last; ++r) {
      Arrival best;
      for (Index tag = 0; tag < tags; ++tag)
        best.consider(arrivals[(r * tags) + tag].score + (r == last ? chain.end(tag) : 0), tag);
      path[r] = best.from;
      if (std::isfinite(best.score)) continue;
      for (; r <= last; ++r) path[r] = best.score < 0 ? Index{kNoPath} : Index{kInfinitePath};
      return;
    }
    for (Index r = last; r > samples.begin(s); --r)
      path[r - 1] = arrivals[(r * tags) + path[r]].from;
  });
  found.download(host_path + segments.first(), segments.items());
}

}  // namespace

void add_crf_kernels(Tables& tables) {
  tables.crf = {Entry<crf_cost>(), Entry<crf_gradient>(), crf_best_path};
}

}  // namespace sampan::cuda

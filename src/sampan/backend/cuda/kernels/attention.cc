#include "sampan/backend/cuda/kernels/reduce.h"
#include "sampan/backend/cuda/kernels/tables.h"

namespace sampan::cuda {
namespace {

// An entry is one score: a slot's look at one row of the source. Entries are counted from the
// first slot's first.
struct Entries {
  DeviceSegments slots;
  Ids rows;  // for each entry
};

std::vector<Index> source_rows_of(const Attention& attention) {
  std::vector<Index> rows;
  for (Index s = 0; s < attention.queries.count; ++s) {
    const Index count = attention.queries[s].size();
    for (Index k = 0; k < count; ++k) rows.push_back(attention.first_rows[s] + k);
  }
  return rows;
}

class StagedSlots {
 public:
  explicit StagedSlots(const Attention& attention)
      : segments_(attention.queries), host_rows_(source_rows_of(attention)), rows_(host_rows_) {}

  Index count() const { return segments_.items(); }
  Entries entries() const { return {segments_.segments(), rows_.view()}; }
  const std::vector<Index>& host_rows() const { return host_rows_; }

 private:
  StagedSegments segments_;
  std::vector<Index> host_rows_;
  Scratch<Index> rows_;
};

// The slot of each entry, looked up once here in place of once for each column.
void find_slots(const StagedSlots& staged, View<Index> slots) {
  const DeviceSegments segments = staged.entries().slots;
  launch(staged.count(), [=] SAMPAN_SHARED(Index e) { slots[e] = segments.of(e); });
}

// The hidden layer of additive scores.
struct Hidden {
  Hidden(const Attention& attention, const StagedSlots& staged)
      : keys(attention.source),
        queries(attention.vectors),
        v(attention.v),
        rows(staged.entries().rows),
        width(attention.width) {}

  In keys;
  In queries;
  In v;
  Ids rows;
  Index width;

  SAMPAN_SHARED Real at(Index entry, Index slot, Index j) const {
    return std::tanh(keys[(rows[entry] * width) + j] + queries[(slot * width) + j]);
  }
  // Of the score, by column j of the key or of the query.
  SAMPAN_SHARED Real derivative(Index entry, Index slot, Index j) const {
    return v[j] * scalar::derivative(Activation::kTanh, at(entry, slot, j));
  }
};

void attention_scores(const Attention& attention, Out scores) {
  const StagedSlots staged(attention);
  const Scratch<Index> scratch(staged.count());
  const View<Index> slots = scratch.view();
  find_slots(staged, slots);
  const Index width = attention.width;
  const Hidden hidden(attention, staged);
  reduce<Sum>(
      {staged.count(), width}, 1,
      [=] SAMPAN_SHARED(Index e, Index item, Index) {
        const Index j = item - (e * width);
        if (hidden.v != nullptr) return Sum{hidden.v[j] * hidden.at(e, slots[e], j)};
        return Sum{hidden.keys[(hidden.rows[e] * width) + j] *
                   hidden.queries[(slots[e] * width) + j]};
      },
      [=] SAMPAN_SHARED(Index e, Index, Sum sum) { scores[e] = static_cast<Real>(sum.value); });
}

void weighted_sum(const Attention& attention, Out out) {
  const StagedSlots staged(attention);
  const Index width = attention.width;
  const Ids rows = staged.entries().rows;
  const In source = attention.source;
  const In weights = attention.weights;
  reduce<Sum>(
      staged.entries().slots, width,
      [=] SAMPAN_SHARED(Index, Index e, Index j) {
        return Sum{weights[e] * source[(rows[e] * width) + j]};
      },
      [=] SAMPAN_SHARED(Index s, Index j, Sum sum) {
        out[(s * width) + j] = static_cast<Real>(sum.value);
      });
}

void query_gradient(const Attention& attention, Out d_queries) {
  const StagedSlots staged(attention);
  const Index width = attention.width;
  const Hidden hidden(attention, staged);
  const In d_scores = attention.weights;
  reduce<Sum>(
      staged.entries().slots, width,
      [=] SAMPAN_SHARED(Index s, Index e, Index j) {
        return Sum{d_scores[e] * hidden.derivative(e, s, j)};
      },
      [=] SAMPAN_SHARED(Index s, Index j, Sum sum) {
        d_queries[(s * width) + j] = static_cast<Real>(sum.value);
      });
}

void source_gradient(const Attention& attention, Segments /*shards*/, Index source_rows,
                     Out d_source, Out d_v) {
  const StagedSlots staged(attention);
  const Scratch<Index> scratch(staged.count());
  const View<Index> slots = scratch.view();
  find_slots(staged, slots);
  const Index width = attention.width;
  const Hidden hidden(attention, staged);
  const In d_scores = attention.weights;

  const Groups by_row(staged.host_rows());
  const StagedSegments groups(by_row.segments());
  const Scratch<Index> staged_places(by_row.places);
  const Scratch<Index> staged_rows(by_row.keys);
  const Ids places = staged_places.view();
  const Ids rows = staged_rows.view();
  fill(d_source, source_rows * width, 0);
  reduce<Sum>(
      groups.segments(), width,
      [=] SAMPAN_SHARED(Index, Index i, Index j) {
        const Index e = places[i];
        if (hidden.v != nullptr) return Sum{d_scores[e] * hidden.derivative(e, slots[e], j)};
        return Sum{d_scores[e] * hidden.queries[(slots[e] * width) + j]};
      },
      [=] SAMPAN_SHARED(Index group, Index j, Sum sum) {
        d_source[(rows[group] * width) + j] = static_cast<Real>(sum.value);
      });
  if (attention.v == nullptr) return;
  reduce<Sum>(
      {1, staged.count()}, width,
      [=] SAMPAN_SHARED(Index, Index e, Index j) {
        return Sum{d_scores[e] * hidden.at(e, slots[e], j)};
      },
      [=] SAMPAN_SHARED(Index, Index j, Sum sum) { d_v[j] = static_cast<Real>(sum.value); });
}

}  // namespace

void add_attention_kernels(Tables& tables) {
  tables.attention = {Entry<attention_scores>(), Entry<weighted_sum>(), Entry<query_gradient>(),
                      Entry<source_gradient>()};
}

}  // namespace sampan::cuda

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

std::vector<Index> source_rows_of(const AttentionSlots& slots) {
  std::vector<Index> rows;
  for (Index s = 0; s < slots.scores.count; ++s) {
    const Index count = slots.scores.starts[s + 1] - slots.scores.starts[s];
    for (Index k = 0; k < count; ++k) rows.push_back(slots.first_rows[s] + k);
  }
  return rows;
}

class StagedSlots {
 public:
  explicit StagedSlots(const AttentionSlots& slots)
      : runs_(slots.scores), host_rows_(source_rows_of(slots)), rows_(host_rows_) {}

  Index first_score() const { return runs_.first(); }
  Index count() const { return runs_.items(); }
  Entries entries() const { return {runs_.segments(), rows_.view()}; }
  const std::vector<Index>& host_rows() const { return host_rows_; }

 private:
  StagedSegments runs_;
  std::vector<Index> host_rows_;
  Scratch<Index> rows_;
};

// The slot of each entry, looked up once here in place of once for each column.
void find_slots(const StagedSlots& staged, View<Index> slots) {
  const DeviceSegments segments = staged.entries().slots;
  launch(staged.count(), [=] SAMPAN_SHARED(Index e) { slots[e] = segments.of(e); });
}

// Sets each row of `out` to the sum of term(entry, slot, column) over the entries that look at it.
template <class Term>
void sum_by_source_row(const StagedSlots& staged, Ids slots, Index source_rows, Index width,
                       Term term, Out out) {
  const Groups groups(staged.host_rows());
  const StagedSegments runs(groups.runs());
  const Scratch<Index> staged_places(groups.places);
  const Scratch<Index> staged_rows(groups.keys);
  const Ids places = staged_places.view();
  const Ids rows = staged_rows.view();
  fill(out, source_rows * width, 0);
  reduce<Sum>(
      runs.segments(), width,
      [=] SAMPAN_SHARED(Index, Index i, Index j) {
        return Sum{term(places[i], slots[places[i]], j)};
      },
      [=] SAMPAN_SHARED(Index group, Index j, Sum sum) {
        out[(rows[group] * width) + j] = static_cast<Real>(sum.value);
      });
}

// The hidden layer of additive scores.
struct Hidden {
  In keys;
  In queries;
  Ids rows;
  Index width;

  SAMPAN_SHARED Real at(Index entry, Index slot, Index j) const {
    return std::tanh(keys[(rows[entry] * width) + j] + queries[(slot * width) + j]);
  }
  SAMPAN_SHARED Real slope(Index entry, Index slot, Index j) const {
    return scalar::derivative(Activation::kTanh, at(entry, slot, j));
  }
};

void attention_scores(const AttentionSlots& attention, In keys, In queries, In v, Out all_scores) {
  const StagedSlots staged(attention);
  const Scratch<Index> scratch(staged.count());
  const View<Index> slots = scratch.view();
  find_slots(staged, slots);
  const Index width = attention.width;
  const Hidden hidden{keys, queries, staged.entries().rows, width};
  const Out scores = all_scores + staged.first_score();
  reduce<Sum>(
      {staged.count(), width}, 1,
      [=] SAMPAN_SHARED(Index e, Index item, Index) {
        const Index j = item - (e * width);
        if (v != nullptr) return Sum{v[j] * hidden.at(e, slots[e], j)};
        return Sum{keys[(hidden.rows[e] * width) + j] * queries[(slots[e] * width) + j]};
      },
      [=] SAMPAN_SHARED(Index e, Index, Sum sum) { scores[e] = static_cast<Real>(sum.value); });
}

void weighted_sum(const AttentionSlots& attention, In source, In all_weights, Out out) {
  const StagedSlots staged(attention);
  const Index width = attention.width;
  const Ids rows = staged.entries().rows;
  const In weights = all_weights + staged.first_score();
  reduce<Sum>(
      staged.entries().slots, width,
      [=] SAMPAN_SHARED(Index, Index e, Index j) {
        return Sum{weights[e] * source[(rows[e] * width) + j]};
      },
      [=] SAMPAN_SHARED(Index s, Index j, Sum sum) {
        out[(s * width) + j] = static_cast<Real>(sum.value);
      });
}

void additive_query_gradient(const AttentionSlots& attention, In keys, In queries, In v,
                             In all_d_scores, Out d_queries) {
  const StagedSlots staged(attention);
  const Index width = attention.width;
  const Hidden hidden{keys, queries, staged.entries().rows, width};
  const In d_scores = all_d_scores + staged.first_score();
  reduce<Sum>(
      staged.entries().slots, width,
      [=] SAMPAN_SHARED(Index s, Index e, Index j) {
        return Sum{d_scores[e] * v[j] * hidden.slope(e, s, j)};
      },
      [=] SAMPAN_SHARED(Index s, Index j, Sum sum) {
        d_queries[(s * width) + j] = static_cast<Real>(sum.value);
      });
}

void additive_source_gradient(const AttentionSlots& attention, In keys, In queries, In v,
                              In all_d_scores, Index source_rows, Out d_keys, Out d_v) {
  const StagedSlots staged(attention);
  const Scratch<Index> scratch(staged.count());
  const View<Index> slots = scratch.view();
  find_slots(staged, slots);
  const Hidden hidden{keys, queries, staged.entries().rows, attention.width};
  const In d_scores = all_d_scores + staged.first_score();
  sum_by_source_row(
      staged, slots, source_rows, attention.width,
      [=] SAMPAN_SHARED(Index e, Index s, Index j) {
        return d_scores[e] * v[j] * hidden.slope(e, s, j);
      },
      d_keys);
  reduce<Sum>(
      {1, staged.count()}, attention.width,
      [=] SAMPAN_SHARED(Index, Index e, Index j) {
        return Sum{d_scores[e] * hidden.at(e, slots[e], j)};
      },
      [=] SAMPAN_SHARED(Index, Index j, Sum sum) { d_v[j] = static_cast<Real>(sum.value); });
}

void outer_sum(const AttentionSlots& attention, In all_weights, In vectors, Index source_rows,
               Out source) {
  const StagedSlots staged(attention);
  const Scratch<Index> slots(staged.count());
  find_slots(staged, slots.view());
  const Index width = attention.width;
  const In weights = all_weights + staged.first_score();
  sum_by_source_row(
      staged, slots.view(), source_rows, width,
      [=] SAMPAN_SHARED(Index e, Index s, Index j) {
        return weights[e] * vectors[(s * width) + j];
      },
      source);
}

}  // namespace

void add_attention_kernels(Tables& tables) {
  SlotAttentionKernels& attention = tables.attention;
  attention.scores = Entry<attention_scores>();
  attention.weighted_sum = Entry<weighted_sum>();
  attention.additive_query_gradient = Entry<additive_query_gradient>();
  attention.additive_source_gradient = Entry<additive_source_gradient>();
  attention.outer_sum = Entry<outer_sum>();
}

}  // namespace sampan::cuda

// A sample's states are its labels, with blanks around and between them. A block takes a sample
// frame by frame, with a thread for each state.

#include <unordered_map>
#include <utility>

#include "sampan/backend/cuda/kernels/log_sum.h"
#include "sampan/backend/cuda/kernels/reduce.h"
#include "sampan/backend/cuda/kernels/softmax.h"
#include "sampan/backend/cuda/kernels/tables.h"

namespace sampan::cuda {
namespace {

struct CtcState {
  Index id = 0;
  // The sample's next state of the same class, or -1; and whether this is the first.
  Index next_alike = -1;
  bool leads = true;
  bool follows_skip = false;
};

struct CtcSample {
  Index first_state = 0;
  Index states = 0;  // 0 if it cannot be aligned
  Index first_cell = 0;
};

struct CtcLayout {
  explicit CtcLayout(const CtcBatch& batch) {
    for (Index s = 0; s < batch.frames.count; ++s) {
      const std::span<const Index> labels = batch.labels_of(s);
      const Index frames = batch.frames[s].size();
      const Index count = frames > 0 && batch.can_align(s) ? (2 * std::ssize(labels)) + 1 : 0;
      samples.push_back({std::ssize(states), count, cells});
      add_states(labels, count, batch.blank);
      cells += frames * count;
      most_states = std::max(most_states, count);
    }
  }

  void add_states(std::span<const Index> labels, Index count, Index blank) {
    const Index first = std::ssize(states);
    std::unordered_map<Index, Index> latest;
    for (Index k = 0; k < count; ++k) {
      const Index id = k % 2 == 0 ? blank : labels[k / 2];
      const auto [place, leads] = latest.try_emplace(id, k);
      if (!leads) states[first + std::exchange(place->second, k)].next_alike = k;
      states.push_back({id, -1, leads, k >= 2 && id != states[first + k - 2].id});
    }
  }

  std::vector<CtcSample> samples;
  std::vector<CtcState> states;
  Index cells = 0;
  Index most_states = 0;
};

struct Alignments {
  DeviceSegments frames;
  View<const CtcSample> samples;
  View<const CtcState> states;
  In x;
  Index classes;
  View<const SoftmaxScale> scales;  // null for probabilities
  // For each cell, of the frames up to it and of those after it.
  View<double> before;
  View<double> after;
  // For each sample: ln P, which is NaN from the first bad frame on.
  View<double> totals;

  constexpr CtcState state(Index s, Index k) const { return states[samples[s].first_state + k]; }
  constexpr Index cell(Index s, Index t, Index k) const {
    return samples[s].first_cell + (t * samples[s].states) + k;
  }

  SAMPAN_SHARED double emission(Index s, Index t, Index k) const {
    const Index row = frames.begin(s) + t;
    const double number = x[(row * classes) + state(s, k).id];
    if (scales == nullptr) return std::log(number);
    return number - scales[row].largest - std::log(static_cast<double>(scales[row].sum));
  }

  SAMPAN_SHARED void step_forward(Index s, Index t, Index k) const {
    LogSum sum;
    if (t == 0 && k < 2) sum.add(0);
    const Index lowest = k - (state(s, k).follows_skip ? 2 : 1);
    for (Index from = k; t > 0 && from >= lowest && from >= 0; --from)
      sum.add(before[cell(s, t - 1, from)]);
    const double own = emission(s, t, k);
    if (!(own < -kNever)) totals[s] = std::numeric_limits<double>::quiet_NaN();
    before[cell(s, t, k)] = sum.value() + own;
  }

  SAMPAN_SHARED void step_backward(Index s, Index t, Index k) const {
    const Index count = samples[s].states;
    const bool last = t + 1 == frames.length(s);
    LogSum sum;
    if (last && k + 2 >= count) sum.add(0);
    for (Index to = k; !last && to <= k + 2 && to < count; ++to) {
      if (to == k + 2 && !state(s, to).follows_skip) break;
      sum.add(after[cell(s, t + 1, to)] + emission(s, t + 1, to));
    }
    after[cell(s, t, k)] = sum.value();
  }
};

void sum_alignments(const Alignments& all, Index most_states, Out costs) {
  const Index count = all.frames.count;
  const Index directions = all.after == nullptr ? 1 : 2;
  launch(count, [=] SAMPAN_SHARED(Index s) { all.totals[s] = 0; });
  launch_blocks(directions * count, block_for(most_states, 1),
                [=] SAMPAN_SHARED(const Block& block) {
                  const Index s = block.number() % count;
                  const Index frames = all.frames.length(s);
                  for (Index t = 0; t < frames; ++t) {
                    block.each(all.samples[s].states, [&](Index k) {
                      if (block.number() < count) return all.step_forward(s, t, k);
                      all.step_backward(s, frames - 1 - t, k);
                    });
                  }
                });
  launch(count, [=] SAMPAN_SHARED(Index s) {
    const Index states = all.samples[s].states;
    LogSum sum;
    for (Index k = states - 1; k >= 0 && k >= states - 2; --k) {
      sum.add(all.before[all.cell(s, all.frames.length(s) - 1, k)]);
    }
    if (states > 0) all.totals[s] += sum.value();
    costs[s] = static_cast<Real>(0 - all.totals[s]);
  });
}

void find_gradients(const Alignments& all, Index rows, Index most_states, bool norm_by_times,
                    Out gradients) {
  launch(rows, all.classes, [=] SAMPAN_SHARED(Index row, Index id) {
    const Index s = all.frames.of(row);
    const Index at = (row * all.classes) + id;
    const Real divisor = norm_by_times ? static_cast<Real>(all.frames.length(s)) : 1;
    const bool has_softmax = all.scales != nullptr && all.samples[s].states > 0;
    gradients[at] = has_softmax ? all.scales[row].probability(all.x[at]) / divisor : 0;
  });
  // The first state of a class gathers the shares of all of them.
  launch(rows, most_states, [=] SAMPAN_SHARED(Index row, Index first) {
    const Index s = all.frames.of(row);
    if (first >= all.samples[s].states || !all.state(s, first).leads) return;
    if (!std::isfinite(all.totals[s])) return;
    double share = 0;
    for (Index k = first; k >= 0; k = all.state(s, k).next_alike) {
      const Index cell = all.cell(s, row - all.frames.begin(s), k);
      share += exp_of(all.before[cell] + all.after[cell] - all.totals[s]);
    }
    if (share == 0) return;
    const Index at = (row * all.classes) + all.state(s, first).id;
    if (all.scales == nullptr) share /= all.x[at];
    if (norm_by_times) share /= static_cast<double>(all.frames.length(s));
    gradients[at] -= static_cast<Real>(share);
  });
}

void find_softmax_scales(In x, Index rows, Index width, View<SoftmaxScale> scales) {
  launch_blocks(rows, block_for(width), [=] SAMPAN_SHARED(const Block& block) {
    const Index r = block.number();
    const SoftmaxScale scale = softmax_scale(block, x + (r * width), width, kClassicSoftmaxFloor);
    block.each(1, [&](int) { scales[r] = scale; });
  });
}

void ctc(const CtcBatch& batch, Out costs, Out gradients) {
  const StagedSegments staged_segments(batch.frames);
  const CtcLayout layout(batch);
  const Staged<CtcSample> samples(layout.samples);
  const Staged<CtcState> states(layout.states);
  const Scratch<SoftmaxScale> scales(staged_segments.items());
  const Scratch<double> before(layout.cells);
  const Scratch<double> after(gradients != nullptr ? layout.cells : 0);
  const Scratch<double> totals(batch.frames.count);
  const Index first = staged_segments.first() * batch.classes;
  Alignments all{.frames = staged_segments.segments(),
                 .samples = samples.view(),
                 .states = states.view(),
                 .x = In(batch.x) + first,
                 .classes = batch.classes,
                 .before = before.view(),
                 .totals = totals.view()};
  if (gradients != nullptr) all.after = after.view();
  if (batch.takes_logits) {
    find_softmax_scales(all.x, staged_segments.items(), batch.classes, scales.view());
    all.scales = scales.view();
  }
  sum_alignments(all, layout.most_states, costs);
  if (gradients == nullptr) return;
  find_gradients(all, staged_segments.items(), layout.most_states, batch.norm_by_times,
                 gradients + first);
}

}  // namespace

void add_ctc_kernels(Tables& tables) { tables.ctc.cost = Entry<ctc>(); }

}  // namespace sampan::cuda

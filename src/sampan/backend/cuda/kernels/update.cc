#include "sampan/backend/cuda/kernels/reduce.h"
#include "sampan/backend/cuda/kernels/tables.h"
#include "sampan/backend/scalar_update.h"

namespace sampan::cuda {
namespace {

struct UpdateViews {
  UpdateViews(const UpdateArrays& arrays)
      : weights(arrays.weights),
        gradient(arrays.gradient),
        velocity(arrays.velocity),
        first(arrays.first),
        second(arrays.second) {}

  Out weights;
  In gradient;
  Out velocity;
  Out first;
  Out second;
};

// Queues work(span, i) for element i of every span.
template <class Work>
void launch_spans(std::span<const UpdateSpan> host_spans, Work work) {
  if (host_spans.size() == 1) {
    const UpdateSpan span = host_spans[0];
    return launch(span.count, [=] SAMPAN_SHARED(Index i) { work(span, i); });
  }
  std::vector<Index> starts{0};
  for (const UpdateSpan& span : host_spans) starts.push_back(starts.back() + span.count);
  const StagedSegments staged_segments({std::ssize(host_spans), starts.data()});
  const Scratch<UpdateSpan> staged(host_spans);
  const DeviceSegments segments = staged_segments.segments();
  const View<const UpdateSpan> spans = staged.view();
  launch(staged_segments.items(), [=] SAMPAN_SHARED(Index i) {
    const Index s = segments.of(i);
    work(spans[s], i - segments.begin(s));
  });
}

void update(UpdateStep step, UpdateViews arrays, std::span<const UpdateSpan> spans) {
  launch_spans(spans, [=] SAMPAN_SHARED(UpdateSpan span, Index i) {
    scalar::update(step, arrays, span, i);
  });
}

void decay_weights(UpdateStep step, UpdateViews arrays, std::span<const UpdateSpan> spans) {
  launch_spans(spans, [=] SAMPAN_SHARED(UpdateSpan span, Index i) {
    scalar::decay_weights(step, arrays, span, i);
  });
}

Real sum_squares(In items, Index count, Real scale) {
  const Scratch<Real> result(1);
  const Out out = result.view();
  reduce<Sum>(
      {1, count}, 1,
      [=] SAMPAN_SHARED(Index, Index i, Index) {
        return Sum{(scale * items[i]) * (scale * items[i])};
      },
      [=] SAMPAN_SHARED(Index, Index, Sum sum) { out[0] = static_cast<Real>(sum.value); });
  return result.first();
}

void add_to_sums(View<double> sums, In weights, Index count, double factor) {
  launch(count, [=] SAMPAN_SHARED(Index i) { sums[i] += factor * weights[i]; });
}

void take_sums(View<const double> sums, In previous, Index count, double divisor, Out out) {
  launch(count, [=] SAMPAN_SHARED(Index i) {
    out[i] = static_cast<Real>((sums[i] + (previous == nullptr ? 0 : previous[i])) / divisor);
  });
}

void prune(std::span<const Index> host_mask, const Index* host_index, Range rows, Index width,
           In in, Out out) {
  const Scratch<Index> staged_mask(host_mask);
  const Scratch<Index> staged_index(host_index, host_index != nullptr ? rows.end : 0);
  const Ids mask = staged_mask.view();
  const Ids index = host_index != nullptr ? Ids(staged_index.view()) : Ids();
  launch(rows.size(), width, [=] SAMPAN_SHARED(Index i, Index j) {
    const Index r = rows.begin + i;
    const Index element = ((index == nullptr ? r : index[r]) * width) + j;
    out[(r * width) + j] = scalar::pruned(mask, element, in[(r * width) + j]);
  });
}

}  // namespace

void add_update_kernels(Tables& tables) {
  tables.update.update = Entry<update>();
  tables.update.decay_weights = Entry<decay_weights>();
  tables.update.sum_squares = Entry<sum_squares>();
  tables.update.add_to_sums = Entry<add_to_sums>();
  tables.update.take_sums = Entry<take_sums>();
  tables.update.prune = Entry<prune>();
}

}  // namespace sampan::cuda

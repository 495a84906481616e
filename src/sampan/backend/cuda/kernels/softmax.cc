#include "sampan/backend/cuda/kernels/softmax.h"

#include "sampan/backend/cuda/kernels/reduce.h"
#include "sampan/backend/cuda/kernels/tables.h"

namespace sampan::cuda {
namespace {

void softmax_segments(DeviceSegments segments, Index items, In in, Real floor, Out out) {
  const Scratch<SoftmaxScale> scratch(segments.count);
  const View<SoftmaxScale> scales = scratch.view();
  find_softmax_scales(segments, in, floor, scales);
  launch(items, [=] SAMPAN_SHARED(Index i) { out[i] = scales[segments.of(i)].probability(in[i]); });
}

void softmax_segments_gradient(DeviceSegments segments, Index items, In y, In dy, Out dx) {
  const Scratch<Real> scratch(segments.count);
  const Out dots = scratch.view();
  reduce<Sum>(
      segments, 1, [=] SAMPAN_SHARED(Index, Index i, Index) { return Sum{dy[i] * y[i]}; },
      [=] SAMPAN_SHARED(Index s, Index, Sum sum) { dots[s] = static_cast<Real>(sum.value); });
  launch(items, [=] SAMPAN_SHARED(Index i) { dx[i] = y[i] * (dy[i] - dots[segments.of(i)]); });
}

void softmax(In in, Index rows, Index width, Real floor, Out out) {
  softmax_segments({rows, width}, rows * width, in, floor, out);
}

void softmax_gradient(In y, In dy, Index rows, Index width, Out dx) {
  softmax_segments_gradient({rows, width}, rows * width, y, dy, dx);
}

void segment_softmax(Segments segments, In in, Real floor, Out out) {
  const StagedSegments staged(segments);
  softmax_segments(staged.segments(), staged.items(), in + staged.first(), floor,
                   out + staged.first());
}

void segment_softmax_gradient(Segments segments, In y, In dy, Out dx) {
  const StagedSegments staged(segments);
  const Index first = staged.first();
  softmax_segments_gradient(staged.segments(), staged.items(), y + first, dy + first, dx + first);
}

void softmax_cross_entropy(In in, const Index* host_labels, Index rows, Index width, Real floor,
                           Out out, Out costs) {
  const Scratch<Index> staged(host_labels, rows);
  const Ids labels = staged.view();
  const Scratch<SoftmaxScale> scratch(rows);
  const View<SoftmaxScale> scales = scratch.view();
  find_softmax_scales({rows, width}, in, floor, scales);
  launch(rows, [=] SAMPAN_SHARED(Index r) {
    costs[r] = (scales[r].largest - in[(r * width) + labels[r]]) + std::log(scales[r].sum);
  });
  launch(rows, width, [=] SAMPAN_SHARED(Index r, Index j) {
    out[(r * width) + j] = scales[r].probability(in[(r * width) + j]);
  });
}

void softmax_cross_entropy_gradient(In y, const Index* host_labels, In scales, Index rows,
                                    Index width, Out dx) {
  const Scratch<Index> staged(host_labels, rows);
  const Ids labels = staged.view();
  launch(rows, width, [=] SAMPAN_SHARED(Index r, Index j) {
    dx[(r * width) + j] = scales[r] * (y[(r * width) + j] - scalar::indicator(j == labels[r]));
  });
}

void cross_entropy(In p, const Index* host_labels, Index rows, Index width, Out out) {
  const Scratch<Index> staged(host_labels, rows);
  const Ids labels = staged.view();
  launch(rows, [=] SAMPAN_SHARED(Index r) { out[r] = -std::log(p[(r * width) + labels[r]]); });
}

void cross_entropy_gradient(In p, const Index* host_labels, In dy, Index rows, Index width,
                            Out dx) {
  const Scratch<Index> staged(host_labels, rows);
  const Ids labels = staged.view();
  launch(rows, width, [=] SAMPAN_SHARED(Index r, Index j) {
    dx[(r * width) + j] = j == labels[r] ? -dy[r] / p[(r * width) + j] : 0;
  });
}

}  // namespace

void find_softmax_scales(DeviceSegments segments, In in, Real floor, View<SoftmaxScale> scales) {
  reduce<FirstMax>(
      segments, 1, [=] SAMPAN_SHARED(Index, Index i, Index) { return FirstMax{in[i], i}; },
      [=] SAMPAN_SHARED(Index s, Index, FirstMax best) { scales[s] = {best.value, 0, floor}; });
  reduce<Sum>(
      segments, 1,
      [=] SAMPAN_SHARED(Index s, Index i, Index) { return Sum{scales[s].weight(in[i])}; },
      [=] SAMPAN_SHARED(Index s, Index, Sum sum) { scales[s].sum = static_cast<Real>(sum.value); });
}

void add_softmax_kernels(Tables& tables) {
  tables.rows.softmax = Entry<softmax>();
  tables.rows.softmax_gradient = Entry<softmax_gradient>();
  tables.rows.softmax_cross_entropy = Entry<softmax_cross_entropy>();
  tables.rows.softmax_cross_entropy_gradient = Entry<softmax_cross_entropy_gradient>();
  tables.rows.segment_softmax = Entry<segment_softmax>();
  tables.rows.segment_softmax_gradient = Entry<segment_softmax_gradient>();
  tables.rows.cross_entropy = Entry<cross_entropy>();
  tables.rows.cross_entropy_gradient = Entry<cross_entropy_gradient>();
}

}  // namespace sampan::cuda

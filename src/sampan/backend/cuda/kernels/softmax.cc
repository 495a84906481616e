#include "sampan/backend/cuda/kernels/steps.h"
#include "sampan/backend/cuda/kernels/tables.h"

namespace sampan::cuda {
namespace {

BlockSize block_for_segments(Segments segments) {
  return block_for(segments.count == 0
                       ? 0
                       : (segments.starts[segments.count] - segments.starts[0]) / segments.count,
                   1);
}

void softmax(In in, Index rows, Index width, Real floor, Out out) {
  run_for_rows({rows}, 0, nullptr, block_for(width), SoftmaxCommand{{-1, width}, in, floor, out});
}

void softmax_gradient(In y, In dy, Index rows, Index width, Out dx) {
  run_for_rows({rows}, 0, nullptr, block_for(width),
               SoftmaxGradientCommand{{-1, width}, y, dy, dx});
}

void segment_softmax(Segments segments, In in, Real floor, Out out) {
  run_for_rows(segments, 0, nullptr, block_for_segments(segments),
               SoftmaxCommand{{}, in, floor, out});
}

void segment_softmax_gradient(Segments segments, In y, In dy, Out dx) {
  run_for_rows(segments, 0, nullptr, block_for_segments(segments),
               SoftmaxGradientCommand{{}, y, dy, dx});
}

void softmax_cross_entropy(In in, const Index* host_labels, Index rows, Index width, Real floor,
                           Out out, Out costs) {
  const Staged<Index> staged(host_labels, rows);
  const Ids labels = staged.view();
  launch_blocks(rows, block_for(width), [=] SAMPAN_SHARED(const Block& block) {
    const Index r = block.number();
    const In x = in + (r * width);
    const SoftmaxScale scale = softmax_scale(block, x, width, floor);
    const Index label = labels[r];
    block.each(width, [&](Index j) {
      if (j == label) costs[r] = (scale.largest - x[j]) + std::log(scale.sum);
      out[(r * width) + j] = scale.probability(x[j]);
    });
  });
}

void softmax_cross_entropy_gradient(In y, const Index* host_labels, In scales, Index rows,
                                    Index width, Out dx) {
  const Staged<Index> staged(host_labels, rows);
  const Ids labels = staged.view();
  launch(rows, width, [=] SAMPAN_SHARED(Index r, Index j) {
    dx[(r * width) + j] = scales[r] * (y[(r * width) + j] - scalar::indicator(j == labels[r]));
  });
}

void cross_entropy(In p, const Index* host_labels, Index rows, Index width, Out out) {
  const Staged<Index> staged(host_labels, rows);
  const Ids labels = staged.view();
  launch(rows, [=] SAMPAN_SHARED(Index r) { out[r] = -std::log(p[(r * width) + labels[r]]); });
}

void cross_entropy_gradient(In p, const Index* host_labels, In dy, Index rows, Index width,
                            Out dx) {
  const Staged<Index> staged(host_labels, rows);
  const Ids labels = staged.view();
  launch(rows, width, [=] SAMPAN_SHARED(Index r, Index j) {
    dx[(r * width) + j] = j == labels[r] ? -dy[r] / p[(r * width) + j] : 0;
  });
}

}  // namespace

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

#pragma once

#include <algorithm>
#include <limits>

#include "sampan/backend/matmul.h"
#include "sampan/base/random.h"

namespace sampan {

// Classic layers raise x - max to this floor in a softmax, so that no probability is 0.
constexpr Real kClassicSoftmaxFloor = -64;
constexpr Real kNoSoftmaxFloor = -std::numeric_limits<Real>::infinity();

// Segment i is [starts[i], starts[i + 1]). The starts index the other arrays directly, so starts[0]
// need not be 0.
struct Segments {
  Index count = 0;
  const Index* starts = nullptr;

  Range operator[](Index i) const { return {starts[i], starts[i + 1]}; }
};

// The random keys of the rows of some samples, which each back end derives for itself.
struct RowKeys {
  RandomKey layer;                     // in this run
  Segments samples;                    // of rows; with null starts, each sample has one
  const RandomKey* origins = nullptr;  // for each sample

  static constexpr RandomKey derive(RandomKey layer, RandomKey origin, Index row_of_sample) {
    return layer.child(origin.bits()).child(row_of_sample);
  }

  // Rows count from the first sample's first.
  RandomKey operator[](Index row) const {
    const Index* const starts = samples.starts;
    if (starts == nullptr) return derive(layer, origins[row], 0);
    const Index sample =
        std::upper_bound(starts, starts + samples.count, starts[0] + row) - starts - 1;
    return derive(layer, origins[sample], starts[0] + row - starts[sample]);
  }
};

// Matrices given as bare pointers are contiguous, [rows][width].
struct RowKernels {
  void (*copy)(ConstMatrix in, Index rows, Index width, Matrix out);
  // The first `kept` rows of `out` are those of `in`, and the others are zeros.
  void (*copy_and_pad)(const Real* in, Index kept, Index rows, Index width, Real* out);
  // out[r] = in[index[r]], or zeros where index[r] < 0.
  void (*gather)(const Real* in, const Index* index, Index rows, Index width, Real* out);
  // out[index[r]] += in[r], in row order, skipping index[r] < 0.
  void (*scatter_add)(const Real* in, const Index* index, Index rows, Index width, Real* out);
  // out[r][j] = in[r][index[j]]
  void (*gather_columns)(const Real* in, Index in_width, const Index* index, Index rows,
                         Index out_width, Real* out);
  // out = 0, then out[r][index[j]] += in[r][j]
  void (*scatter_columns)(const Real* in, Index in_width, const Index* index, Index rows,
                          Index out_width, Real* out);

  // out[i] = the sum over segment i of weights[e] * in[index[e]]: the product of a sparse matrix
  // and `in`, a bag of embeddings, or pooling. Null weights are 1, a null index is e itself, and
  // index[e] < 0 is skipped. If `accumulate`, it is added to out.
  void (*segment_sum)(Segments segments, const Index* index, const Real* weights, const Real* in,
                      Index width, bool accumulate, Real* out);
  // Per column, the maximum of each segment of rows and the first row that has it; 0 and -1 for an
  // empty segment. A NaN wins.
  void (*segment_max)(Segments segments, const Real* in, Index width, Real* out, Index* argmax);
  // out[argmax[r][j]][j] += in[r][j], skipping argmax < 0.
  void (*scatter_argmax)(const Real* in, const Index* argmax, Index rows, Index width, Real* out);

  void (*row_sums)(const Real* in, Index rows, Index width, Real* out);
  void (*column_sums)(ConstMatrix in, Index rows, Index width, Real* out);
  // Each row's maximum and its lowest column. A NaN wins.
  void (*row_maxima)(const Real* in, Index rows, Index width, Real* maxima, Index* columns);
  // 0 if a row's label is among its `top_k` best columns, and else 1. Lower columns win ties. A NaN
  // in the row gives NaN.
  void (*misses)(const Real* scores, const Index* labels, Index rows, Index width, Index top_k,
                 Real* out);

  // Per row, with x - max raised to `floor`. A NaN makes its whole row NaN. `out` may be `in`.
  void (*softmax)(const Real* in, Index rows, Index width, Real floor, Real* out);
  // dx = y * (dy - sum(dy * y)). `dx` may be `y` or `dy`.
  void (*softmax_gradient)(const Real* y, const Real* dy, Index rows, Index width, Real* dx);
  // The same two over segments of single numbers.
  void (*segment_softmax)(Segments segments, const Real* in, Real floor, Real* out);
  void (*segment_softmax_gradient)(Segments segments, const Real* y, const Real* dy, Real* dx);

  // Softmax, and costs[r] = -ln softmax(in[r])[labels[r]], which the floor does not limit.
  void (*softmax_cross_entropy)(const Real* in, const Index* labels, Index rows, Index width,
                                Real floor, Real* out, Real* costs);
  // dx[r] = dy[r] * (p[r] - one_hot(labels[r])), where p is the softmax. `dx` may be `p`.
  void (*softmax_cross_entropy_gradient)(const Real* p, const Index* labels, const Real* dy,
                                         Index rows, Index width, Real* dx);
  // costs[r] = -ln p[r][labels[r]]
  void (*cross_entropy)(const Real* p, const Index* labels, Index rows, Index width, Real* costs);
  // `dx` may be `p`.
  void (*cross_entropy_gradient)(const Real* p, const Index* labels, const Real* dy, Index rows,
                                 Index width, Real* dx);

  // out[r][j] = in[r][j], or 0 with probability `rate`, decided by keys[r] and j alone and equally
  // on every back end. `out` may be `in`.
  void (*dropout)(const Real* in, const RowKeys& keys, Real rate, Index rows, Index width,
                  Real* out);
};

}  // namespace sampan

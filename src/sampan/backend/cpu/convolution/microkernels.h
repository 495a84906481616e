#pragma once

#include <span>

#include "sampan/backend/matmul.h"

namespace sampan::cpu {

struct WinogradMicrokernels;

// A matrix that is read in place from an image: item (r, k) is image[rows[r] + columns[k]]. With
// positions as rows and the items of a window as columns it is what im2col would copy, and with
// the two exchanged it is the transpose of that.
struct Patches {
  const Real* image = nullptr;
  std::span<const Index> rows;
  std::span<const Index> columns;
};

// Row r of a result begins at data[rows[r]].
struct ScatteredRows {
  Real* data = nullptr;
  const Index* rows = nullptr;
  bool relu = false;  // negative results become 0
};

// out = a * W + bias, or out += that, for the columns of `panels`. Pointers are to column 0.
struct PatchMatmul {
  Patches a;
  const Real* packed = nullptr;  // W, [a.columns][columns], from MatmulMicrokernels::pack
  Index columns = 0;
  Range panels;
  const Real* bias = nullptr;  // optional, [columns]
  ScatteredRows out;
  bool accumulate = false;
  // Optional: the columns of `a` are [channels][kernel size], and channels are neighbours.
  Index kernel_size = 0;
};

// A depthwise convolution with 3 x 3 filters, every window of which meets the image.
struct SmallDepthwise {
  // Position p reads the three input pixels from first + p * step.
  struct Axis {
    Index input_size = 0;
    Index output_size = 0;
    Index first = 0;
    Index step = 1;

    // The input pixels in twos, counted from `first`.
    Index pairs() const { return divide_up(input_size - first, 2); }
  };

  Axis height;
  Axis width;
  Index channels = 0;
  const Real* source = nullptr;
  const Real* filters = nullptr;  // [9][channels]
  const Real* bias = nullptr;     // optional
  bool relu = false;
  Real* target = nullptr;
  Index skipped = 0;  // of each pixel's channels, by small_depthwise only

  void keep_channels(Range kept) {
    source += kept.begin;
    filters += kept.begin;
    if (bias != nullptr) bias += kept.begin;
    target += kept.begin;
    skipped = channels - kept.size();
  }
};

// In the depthwise kernels, each item of `a` is the first of a pixel's channels.
struct ConvolutionMicrokernels {
  void (*multiply)(const PatchMatmul& product);
  // out[r][c] = sum_k a[r][k][c] * filters[k][c] + bias[c]. The bias is optional.
  void (*depthwise)(const Patches& a, Index channels, const Real* filters, const Real* bias,
                    ScatteredRows out);
  // d_filters[k][c] += sum_r a[r][k][c] * dy[r][c]
  void (*depthwise_gradient)(const Patches& a, Index channels, const Real* dy, Real* d_filters);

  // These are optional: the kernels above are their reference versions.
  // Lines of the result are counted through all images. It needs no padded copy.
  void (*small_depthwise)(const SmallDepthwise& job, Range lines) = nullptr;
  // Adds to d_filters, [9][channels]. It reads only the job's sizes and its source.
  void (*small_depthwise_gradient)(const SmallDepthwise& job, Range lines, const Real* dy,
                                   Real* d_filters) = nullptr;
  // At steps of 2, from a source of the output size to a target of the input size. It counts the
  // target's lines by Axis::pairs.
  void (*small_depthwise_transposed)(const SmallDepthwise& job, Range pairs) = nullptr;
  // Products with few channels, whose tiles are too short for the matmul's own loops. They return
  // false, having done nothing, for other sizes. The first gives the matmul's bits.
  bool (*narrow_pointwise)(const Matmul& product) = nullptr;
  bool (*narrow_pointwise_gradient)(const TransposedMatmul& product) = nullptr;
  const WinogradMicrokernels* winograd = nullptr;
};

}  // namespace sampan::cpu

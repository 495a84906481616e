#pragma once

#include <span>

#include "sampan/base/types.h"

namespace sampan {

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
  bool rectify = false;  // negative results become 0
};

// out = a * W + bias, or out += that, for the columns of `panels`. Pointers are to column 0.
struct PatchProduct {
  Patches a;
  const Real* packed = nullptr;  // W, [a.columns][columns], from MatrixKernels::pack
  Index columns = 0;
  Range panels;
  const Real* bias = nullptr;  // optional, [columns]
  ScatteredRows out;
  bool accumulate = false;
};

// In the depthwise kernels, each item of `a` is the first of a pixel's channels.
struct ConvolutionKernels {
  void (*multiply)(const PatchProduct& product);
  // out[r][c] = sum_k a[r][k][c] * filters[k][c] + bias[c]. The bias is optional.
  void (*depthwise)(const Patches& a, Index channels, const Real* filters, const Real* bias,
                    ScatteredRows out);
  // d_filters[k][c] += sum_r a[r][k][c] * dy[r][c]
  void (*depthwise_gradient)(const Patches& a, Index channels, const Real* dy, Real* d_filters);
};

}  // namespace sampan

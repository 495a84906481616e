#include <algorithm>

#include "sampan/backend/cpu/convolution/microkernels.h"
#include "sampan/backend/cpu/microkernels.h"
#include "sampan/backend/cpu/tables.h"

namespace sampan::cpu {
namespace {

void multiply(const PatchMatmul& p) {
  const Index width = reference_kernels<MatmulMicrokernels>()->panel_width;
  const Index inner = std::ssize(p.a.columns);
  for (Index c = p.panels.begin * width; c < std::min(p.columns, p.panels.end * width); ++c) {
    const Index first_weight = (c / width * width * inner) + (c % width);
    for (Index r = 0; r < std::ssize(p.a.rows); ++r) {
      Real sum = 0;
      for (Index k = 0; k < inner; ++k) {
        sum += p.a.image[p.a.rows[r] + p.a.columns[k]] * p.packed[first_weight + (k * width)];
      }
      Real& out = p.out.data[p.out.rows[r] + c];
      if (p.accumulate) sum += out;
      if (p.bias != nullptr) sum += p.bias[c];
      out = p.out.relu && sum < 0 ? 0 : sum;
    }
  }
}

void depthwise(const Patches& a, Index channels, const Real* filters, const Real* bias,
               ScatteredRows out) {
  for (Index r = 0; r < std::ssize(a.rows); ++r) {
    for (Index c = 0; c < channels; ++c) {
      Real sum = bias != nullptr ? bias[c] : 0;
      for (Index k = 0; k < std::ssize(a.columns); ++k) {
        sum += a.image[a.rows[r] + a.columns[k] + c] * filters[(k * channels) + c];
      }
      out.data[out.rows[r] + c] = out.relu && sum < 0 ? 0 : sum;
    }
  }
}

void depthwise_gradient(const Patches& a, Index channels, const Real* dy, Real* d_filters) {
  for (Index r = 0; r < std::ssize(a.rows); ++r) {
    for (Index k = 0; k < std::ssize(a.columns); ++k) {
      for (Index c = 0; c < channels; ++c) {
        d_filters[(k * channels) + c] +=
            a.image[a.rows[r] + a.columns[k] + c] * dy[(r * channels) + c];
      }
    }
  }
}

}  // namespace

template <>
const ConvolutionMicrokernels* reference_kernels() {
  static constexpr ConvolutionMicrokernels kKernels{multiply, depthwise, depthwise_gradient};
  return &kKernels;
}

}  // namespace sampan::cpu

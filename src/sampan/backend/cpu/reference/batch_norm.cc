#include <algorithm>

#include "sampan/backend/cpu/microkernels.h"
#include "sampan/backend/cpu/tables.h"
#include "sampan/backend/scalar.h"

namespace sampan::cpu {
namespace {

Real unlimited(const Normalization& form, Real x, Index c) {
  return ((x - form.mean[c]) * form.scale[c]) + form.shift[c];
}

Real passed(const Normalization& form, Real x, Real dy, Index c) {
  const Real y = unlimited(form, x, c);
  return y > form.low && y < form.high ? dy : 0;
}

void deviation_sums(const Real* x, Index rows, Index channels, Real* sums) {
  std::fill_n(sums, 2 * channels, 0);
  for (Index r = 0; r < rows; ++r) {
    for (Index c = 0; c < channels; ++c) {
      const Real d = x[(r * channels) + c] - x[c];
      sums[c] += d;
      sums[channels + c] += d * d;
    }
  }
}

void normalize(const Normalization& form, const Real* x, Index rows, Real* y) {
  for (Index r = 0, i = 0; r < rows; ++r) {
    for (Index c = 0; c < form.channels; ++c, ++i) {
      y[i] = scalar::clamp(unlimited(form, x[i], c), form.low, form.high);
    }
  }
}

void gradient_sums(const Normalization& form, const Real* x, const Real* dy, Index rows,
                   Real* sums) {
  std::fill_n(sums, 2 * form.channels, 0);
  for (Index r = 0, i = 0; r < rows; ++r) {
    for (Index c = 0; c < form.channels; ++c, ++i) {
      const Real g = passed(form, x[i], dy[i], c);
      sums[c] += g;
      sums[form.channels + c] += g * (x[i] - form.mean[c]);
    }
  }
}

void gradient(const Normalization& form, const Real* slope, const Real* offset, const Real* x,
              const Real* dy, Index rows, Real* dx) {
  for (Index r = 0, i = 0; r < rows; ++r) {
    for (Index c = 0; c < form.channels; ++c, ++i) {
      dx[i] = (passed(form, x[i], dy[i], c) * form.scale[c]) + ((x[i] - form.mean[c]) * slope[c]) +
              offset[c];
    }
  }
}

}  // namespace

template <>
const BatchNormMicrokernels* reference_kernels() {
  static constexpr BatchNormMicrokernels kKernels{deviation_sums, normalize, gradient_sums,
                                                  gradient};
  return &kKernels;
}

}  // namespace sampan::cpu

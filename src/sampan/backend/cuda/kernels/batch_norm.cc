#include "sampan/backend/cuda/kernels/reduce.h"
#include "sampan/backend/cuda/kernels/tables.h"

namespace sampan::cuda {
namespace {

void moments(In x, Index pixels, Index channels, Out mean, Out variance) {
  // About the first pixel, so that a large mean does not spoil the variance.
  reduce<TwoSums>(
      {1, pixels}, channels,
      [=] SAMPAN_SHARED(Index, Index r, Index c) {
        const double gap = static_cast<double>(x[(r * channels) + c]) - x[c];
        return TwoSums{gap, gap * gap};
      },
      [=] SAMPAN_SHARED(Index, Index c, TwoSums sums) {
        const double share = pixels > 0 ? 1 / static_cast<double>(pixels) : 0;
        const double gap = sums.first * share;
        mean[c] = pixels > 0 ? static_cast<Real>(x[c] + gap) : 0;
        variance[c] = scalar::at_least(static_cast<Real>((sums.second * share) - (gap * gap)), 0);
      });
}

struct NormViews {
  NormViews(const ChannelNorm& norm)
      : pixels(norm.pixels),
        channels(norm.channels),
        mean(norm.mean),
        variance(norm.variance),
        scale(norm.scale),
        shift(norm.shift),
        epsilon(norm.epsilon),
        low(norm.low),
        high(norm.high),
        own_moments(norm.own_moments) {}

  SAMPAN_SHARED Real inverse_deviation(Index c) const {
    return 1 / std::sqrt(scalar::at_least(variance[c], 0) + epsilon);
  }
  SAMPAN_SHARED Real slope(Index c) const { return scale[c] * inverse_deviation(c); }
  SAMPAN_SHARED Real unlimited(Real x, Index c) const {
    return ((x - mean[c]) * slope(c)) + (shift == nullptr ? 0 : shift[c]);
  }
  SAMPAN_SHARED Real passed(Real x, Real dy, Index c) const {
    const Real y = unlimited(x, c);
    return y > low && y < high ? dy : 0;
  }

  Index pixels;
  Index channels;
  In mean, variance, scale, shift;
  Real epsilon;
  Real low;
  Real high;
  bool own_moments;
};

void normalize(NormViews n, In x, Out y) {
  launch(n.pixels, n.channels, [=] SAMPAN_SHARED(Index r, Index c) {
    const Index i = (r * n.channels) + c;
    y[i] = scalar::clamp(n.unlimited(x[i], c), n.low, n.high);
  });
}

void normalize_gradient(NormViews n, In x, In dy, Out d_scale, Out d_shift, Out dx) {
  reduce<TwoSums>(
      {1, n.pixels}, n.channels,
      [=] SAMPAN_SHARED(Index, Index r, Index c) {
        const Index i = (r * n.channels) + c;
        const Real g = n.passed(x[i], dy[i], c);
        return TwoSums{g, g * (x[i] - n.mean[c])};
      },
      [=] SAMPAN_SHARED(Index, Index c, TwoSums sums) {
        d_shift[c] = static_cast<Real>(sums.first);
        d_scale[c] = static_cast<Real>(sums.second * n.inverse_deviation(c));
      });
  if (dx == nullptr || n.pixels == 0) return;
  const Real share = n.own_moments ? 1 / static_cast<Real>(n.pixels) : 0;
  launch(n.pixels, n.channels, [=] SAMPAN_SHARED(Index r, Index c) {
    const Index i = (r * n.channels) + c;
    const Real through_moments =
        d_shift[c] + ((x[i] - n.mean[c]) * n.inverse_deviation(c) * d_scale[c]);
    dx[i] = n.slope(c) * (n.passed(x[i], dy[i], c) - (share * through_moments));
  });
}

}  // namespace

void add_batch_norm_kernels(Tables& tables) {
  tables.batch_norm = {Entry<moments>(), Entry<normalize>(), Entry<normalize_gradient>()};
}

}  // namespace sampan::cuda

// cuDNN normalises and finds the gradient, unless a limit is fused in or the result overwrites an
// argument. The moments are summed here: cuDNN gives them only along with a normalised copy of x,
// and its running variance is the unbiased one.

#include "sampan/backend/cuda/kernels/reduce.h"
#include "sampan/backend/cuda/kernels/tables.h"
#include "sampan/backend/cuda/kernels/windows.h"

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

// A number for each channel in each view.
struct NormViews {
  In mean;
  In scale;
  Out variance;  // not negative
  Out inverse_deviation;
  Out shift;  // zeros if there is none
  Real low;
  Real high;

  constexpr Real slope(Index c) const { return scale[c] * inverse_deviation[c]; }
  constexpr Real unlimited(Real x, Index c) const { return ((x - mean[c]) * slope(c)) + shift[c]; }
  constexpr Real passed(Real x, Real dy, Index c) const {
    const Real y = unlimited(x, c);
    return y > low && y < high ? dy : 0;
  }
};

// Each array of the scratch memory begins at a multiple of this, as cuDNN's vector loads prefer.
constexpr Index kNormAlignment = 16;

Index padded_channels(const ChannelNorm& norm) {
  return divide_up(norm.channels, kNormAlignment) * kNormAlignment;
}

// `scratch` has room for three arrays.
NormViews prepare(const ChannelNorm& norm, Out scratch) {
  const Index size = padded_channels(norm);
  const NormViews views{norm.mean, norm.scale, scratch, scratch + size, scratch + (2 * size),
                        norm.low,  norm.high};
  const In variance = norm.variance;
  const In shift = norm.shift;
  const Real epsilon = norm.epsilon;
  launch(norm.channels, [=] SAMPAN_SHARED(Index c) {
    views.variance[c] = scalar::at_least(variance[c], 0);
    views.inverse_deviation[c] = 1 / std::sqrt(views.variance[c] + epsilon);
    views.shift[c] = shift == nullptr ? 0 : shift[c];
  });
  return views;
}

// As one image that is a column of pixels, since cuDNN limits the number of images.
std::optional<dnn::Tensor> for_dnn(const ChannelNorm& norm) {
  if (norm.low != -kInfinity || norm.high != kInfinity || norm.pixels < 2) return {};
  const Window column{WindowAxis{}, {.input_size = norm.pixels, .output_size = norm.pixels}, {}};
  const auto geometry = describe(column, 1, norm.channels, norm.channels);
  if (!geometry) return {};
  return geometry->x;
}

void normalize(const ChannelNorm& norm, In x, Out y) {
  const Scratch<Real> scratch(3 * padded_channels(norm));
  const NormViews n = prepare(norm, scratch.view());
  const auto tensor = for_dnn(norm);
  if (tensor && y.data() != x.data() &&
      dnn::batch_norm_inference(*tensor, x, n.scale, n.shift, n.mean, n.variance, norm.epsilon,
                                y)) {
    return;
  }
  const Index channels = norm.channels;
  launch(norm.pixels * channels, [=] SAMPAN_SHARED(Index i) {
    y[i] = scalar::clamp(n.unlimited(x[i], i % channels), n.low, n.high);
  });
}

void normalize_gradient(const ChannelNorm& norm, In x, In dy, Out d_scale, Out d_shift, Out dx) {
  const Scratch<Real> scratch(3 * padded_channels(norm));
  const NormViews n = prepare(norm, scratch.view());
  const auto tensor = for_dnn(norm);
  if (tensor && norm.own_moments && dx != nullptr && dx.data() != x.data() &&
      dx.data() != dy.data() &&
      dnn::batch_norm_backward(*tensor, x, dy, n.scale, n.mean, n.inverse_deviation, norm.epsilon,
                               dx, d_scale, d_shift)) {
    return;
  }
  const Index channels = norm.channels;
  reduce<TwoSums>(
      {1, norm.pixels}, channels,
      [=] SAMPAN_SHARED(Index, Index r, Index c) {
        const Index i = (r * channels) + c;
        const Real g = n.passed(x[i], dy[i], c);
        return TwoSums{g, g * (x[i] - n.mean[c])};
      },
      [=] SAMPAN_SHARED(Index, Index c, TwoSums sums) {
        d_shift[c] = static_cast<Real>(sums.first);
        d_scale[c] = static_cast<Real>(sums.second * n.inverse_deviation[c]);
      });
  if (dx == nullptr || norm.pixels == 0) return;
  const Real share = norm.own_moments ? 1 / static_cast<Real>(norm.pixels) : 0;
  launch(norm.pixels * channels, [=] SAMPAN_SHARED(Index i) {
    const Index c = i % channels;
    const Real through_moments =
        d_shift[c] + ((x[i] - n.mean[c]) * n.inverse_deviation[c] * d_scale[c]);
    dx[i] = n.slope(c) * (n.passed(x[i], dy[i], c) - (share * through_moments));
  });
}

}  // namespace

void add_batch_norm_kernels(Tables& tables) {
  tables.batch_norm = {Entry<moments>(), Entry<normalize>(), Entry<normalize_gradient>()};
}

}  // namespace sampan::cuda

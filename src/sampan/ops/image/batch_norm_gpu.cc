#include "sampan/ops/image/batch_norm_gpu.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "sampan/backend/elementwise.h"
#include "sampan/graph/transfer.h"

namespace sampan::ops {
namespace {

std::vector<Real> channels_on_host(const Real* channels, Index count) {
  std::vector<Real> numbers(count);
  active_gpu()->gpu().download(numbers.data(), channels, count * sizeof(Real));
  return numbers;
}

// What the batch's moments take from dx: (x - mean) * slope + offset, for each channel.
Array<Real> slopes_and_offsets(const Call& call, const ChannelNorm& norm) {
  const Index channels = norm.channels;
  std::vector<double> sums;
  for (const int output : {0, 1}) {
    const std::vector<Real> own = channels_on_host(call.out(output).row(0), channels);
    sums.insert(sums.end(), own.begin(), own.end());
  }
  sums.push_back(static_cast<double>(norm.pixels));
  call.context->communicator->sum(sums);
  const double share = 1 / std::max(sums.back(), 1.0);
  const std::vector<Real> scale = channels_on_host(norm.scale, channels);
  const std::vector<Real> variance = channels_on_host(norm.variance, channels);
  std::vector<Real> terms(2 * channels);
  for (Index c = 0; c < channels; ++c) {
    const double inverse = 1 / std::sqrt(double{variance[c]} + norm.epsilon);
    const double factor = -share * scale[c] * inverse;
    terms[c] = static_cast<Real>(factor * inverse * sums[c]);
    terms[channels + c] = static_cast<Real>(factor * sums[channels + c]);
  }
  return Array<Real>::copy_of(terms);
}

}  // namespace

bool moments_on_gpu(const Call& call, const Real* x, Index pixels, const Array<Real>& mean,
                    const Array<Real>& variance) {
  const Index channels = mean.size();
  call.gpu()->images->moments(x, pixels, channels, mean.data(), variance.data());
  Communicator* communicator = call.context->communicator;
  if (communicator == nullptr) return pixels > 0;

  std::vector<Real> means = channels_on_host(mean.data(), channels);
  std::vector<Real> variances = channels_on_host(variance.data(), channels);
  const auto own = static_cast<double>(pixels);
  std::vector<double> sums(channels + 1, own);
  for (Index c = 0; c < channels; ++c) sums[c] *= means[c];
  communicator->sum(sums);
  const double all = sums.back();
  if (all == 0) return false;
  // In a second round, about the common mean, so that a large one does not spoil the variance.
  std::vector<double> squares(channels);
  for (Index c = 0; c < channels; ++c) {
    const double gap = means[c] - (sums[c] / all);
    squares[c] = own * (variances[c] + (gap * gap));
  }
  communicator->sum(squares);
  for (Index c = 0; c < channels; ++c) {
    means[c] = static_cast<Real>(sums[c] / all);
    variances[c] = static_cast<Real>(squares[c] / all);
  }
  put_reals(means, mean.data());
  put_reals(variances, variance.data());
  return true;
}

void normalize_gradient_on_gpu(const Call& call, const ChannelNorm& norm, const Real* x,
                               const Real* dy) {
  const ImageKernels& kernels = *call.gpu()->images;
  Real* const d_scale = call.out(0).row(0);
  Real* const d_shift = call.out(1).row(0);
  Real* const dx = call.outputs.size() > 2 ? call.out(2).row(0) : nullptr;
  if (call.context->communicator == nullptr || !norm.own_moments || call.outputs.size() <= 2) {
    ChannelNorm alone = norm;
    alone.own_moments = norm.own_moments && call.context->communicator == nullptr;
    kernels.normalize_gradient(alone, x, dy, d_scale, d_shift, dx);
    return;
  }
  ChannelNorm fixed = norm;
  fixed.own_moments = false;
  const Array<Real> direct(norm.pixels * norm.channels);
  kernels.normalize_gradient(fixed, x, dy, d_scale, d_shift, direct.data());
  const Array<Real> terms = slopes_and_offsets(call, norm);
  static const ElementwiseProgram kThroughMoments{5,
                                                  {{Opcode::kSubtract, 1, 2},
                                                   {Opcode::kMultiply, 5, 3},
                                                   {Opcode::kAdd, 6, 4},
                                                   {Opcode::kAdd, 0, 7}},
                                                  {8}};
  const std::array<Operand, 5> inputs{{{direct.data()},
                                       {x},
                                       {norm.mean, Broadcast::kPerColumn},
                                       {terms.data(), Broadcast::kPerColumn},
                                       {terms.data() + norm.channels, Broadcast::kPerColumn}}};
  call.backend().elementwise->run(kThroughMoments, inputs, {&dx, 1}, norm.pixels, norm.channels);
}

}  // namespace sampan::ops

#include "sampan/backend/batch_norm.h"

#include <cmath>

#include "sampan/backend/cpu/backends.h"
#include "sampan/backend/scalar.h"
#include "sampan/base/thread_pool.h"

namespace sampan::cpu {
namespace {

// Two sums for each channel and each block of pixels. The blocks are short, to be added up in
// double precision, and do not depend on the number of threads.
class BlockSums {
 public:
  BlockSums(Index pixels, Index channels, FunctionRef<void(Range, Real*)> sum)
      : pixels_(pixels),
        channels_(channels),
        length_(std::clamp<Index>((Index{1} << 14) / channels, 32, 256)),
        sums_(checked_product(count(), 2 * channels)) {
    parallel_pieces(count(), 2 * length_ * channels, [&](Range blocks) {
      for (Index block = blocks.begin; block < blocks.end; ++block)
        sum(pixels_of(block), of(block));
    });
  }

  Index count() const { return divide_up(pixels_, length_); }
  Range pixels_of(Index block) const {
    return {block * length_, std::min(pixels_, (block + 1) * length_)};
  }
  Real* of(Index block) const { return sums_.data() + (block * 2 * channels_); }

 private:
  Index pixels_;
  Index channels_;
  Index length_;
  Array<Real> sums_;
};

// The constants of each channel.
struct NormConstants {
  explicit NormConstants(const ChannelNorm& norm)
      : numbers(3 * norm.channels), inverse_deviation(numbers.data()) {
    Real* const scale = numbers.data() + norm.channels;
    Real* const shift = scale + norm.channels;
    for (Index c = 0; c < norm.channels; ++c) {
      inverse_deviation[c] = 1 / std::sqrt(scalar::at_least(norm.variance[c], 0) + norm.epsilon);
      scale[c] = norm.scale[c] * inverse_deviation[c];
      shift[c] = norm.shift != nullptr ? norm.shift[c] : 0;
    }
    form = {norm.channels, norm.mean, scale, shift, norm.low, norm.high};
  }

  Array<Real> numbers;
  Real* inverse_deviation;
  Normalization form;
};

void moments(const CpuBackend& backend, const Real* x, Index pixels, Index channels, Real* mean,
             Real* variance) {
  if (pixels == 0) {
    std::fill_n(mean, channels, 0);
    std::fill_n(variance, channels, 0);
    return;
  }
  const BlockSums blocks(pixels, channels, [&](Range part, Real* sums) {
    backend.micro.batch_norm->deviation_sums(x + (part.begin * channels), part.size(), channels,
                                             sums);
  });
  // Each block's sums are about its own first pixel, and are moved to the very first.
  const auto totals = Array<double>::filled(2 * channels, 0);
  for (Index block = 0; block < blocks.count(); ++block) {
    const Real* const sums = blocks.of(block);
    const Real* const pivot = x + (blocks.pixels_of(block).begin * channels);
    const auto count = static_cast<double>(blocks.pixels_of(block).size());
    for (Index c = 0; c < channels; ++c) {
      const double gap = static_cast<double>(pivot[c]) - x[c];
      const double moved = sums[c] + (count * gap);
      totals[c] += moved;
      totals[channels + c] += sums[channels + c] + (gap * (sums[c] + moved));
    }
  }
  const double inverse_count = 1 / static_cast<double>(pixels);
  for (Index c = 0; c < channels; ++c) {
    const double gap = totals[c] * inverse_count;
    mean[c] = static_cast<Real>(x[c] + gap);
    variance[c] = scalar::at_least(
        static_cast<Real>((totals[channels + c] * inverse_count) - (gap * gap)), 0);
  }
}

void normalize(const CpuBackend& backend, const ChannelNorm& norm, const Real* x, Real* y) {
  const NormConstants constants(norm);
  parallel_pieces(norm.pixels, 2 * norm.channels, [&](Range part) {
    const Index at = part.begin * norm.channels;
    backend.micro.batch_norm->normalize(constants.form, x + at, part.size(), y + at);
  });
}

void normalize_gradient(const CpuBackend& backend, const ChannelNorm& norm, const Real* x,
                        const Real* dy, Real* d_scale, Real* d_shift, Real* dx) {
  const BatchNormMicrokernels& micro = *backend.micro.batch_norm;
  const Index pixels = norm.pixels;
  const Index channels = norm.channels;
  const NormConstants constants(norm);
  const Normalization& form = constants.form;
  const BlockSums blocks(pixels, channels, [&](Range part, Real* sums) {
    const Index at = part.begin * channels;
    micro.gradient_sums(form, x + at, dy + at, part.size(), sums);
  });
  const auto totals = Array<double>::filled(2 * channels, 0);
  for (Index block = 0; block < blocks.count(); ++block) {
    const Real* const sums = blocks.of(block);
    for (Index i = 0; i < 2 * channels; ++i) totals[i] += sums[i];
  }
  const double inverse_count = norm.own_moments && pixels > 0 ? 1 / static_cast<double>(pixels) : 0;
  const Array<Real> slope(channels);
  const Array<Real> offset(channels);
  for (Index c = 0; c < channels; ++c) {
    const double inverse = constants.inverse_deviation[c];
    const double scaled = totals[channels + c] * inverse;
    d_scale[c] = static_cast<Real>(scaled);
    d_shift[c] = static_cast<Real>(totals[c]);
    slope[c] = static_cast<Real>(-inverse_count * form.scale[c] * inverse * scaled);
    offset[c] = static_cast<Real>(-inverse_count * form.scale[c] * totals[c]);
  }
  if (dx == nullptr) return;
  parallel_pieces(pixels, 3 * channels, [&](Range part) {
    const Index at = part.begin * channels;
    micro.gradient(form, slope.data(), offset.data(), x + at, dy + at, part.size(), dx + at);
  });
}

}  // namespace

const BatchNormKernels* batch_norm_kernels(Isa isa) {
  return bind_kernels<BatchNormKernels, moments, normalize, normalize_gradient>(isa);
}

}  // namespace sampan::cpu

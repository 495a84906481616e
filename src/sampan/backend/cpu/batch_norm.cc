#include "sampan/backend/batch_norm.h"

#include <cmath>
#include <vector>

#include "sampan/backend/cpu/backends.h"
#include "sampan/backend/scalar.h"
#include "sampan/base/thread_pool.h"

namespace sampan::cpu {
namespace {

constexpr Index kLongestBlock = 256;

// Two sums for each channel and each block of pixels. The blocks are short, to be added up in
// double precision, and do not depend on the number of threads.
class BlockSums {
 public:
  BlockSums(Index pixels, Index channels, FunctionRef<void(Range, Real*)> sum)
      : pixels_(pixels),
        channels_(channels),
        length_(std::clamp<Index>((Index{1} << 14) / channels, 32, kLongestBlock)),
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
    if (norm.own_moments && norm.pixels > 0) inverse_count = 1 / static_cast<double>(norm.pixels);
  }

  Array<Real> numbers;
  Real* inverse_deviation;
  Normalization form;
  double inverse_count = 0;  // of the pixels through whose moments the gradient passes
};

// The sums of d and d * d for each channel, where d is a pixel less the first that was added.
class Deviations {
 public:
  explicit Deviations(Index channels) : channels_(channels), numbers_(3 * channels) {}

  // Takes the sums of `count` pixels about their own first one, `pivot`.
  template <class Number>
  void add(const Number* pivot, const Number* sums, Index count) {
    double* const totals = numbers_.data();
    double* const first = totals + (2 * channels_);
    if (count_ == 0) std::copy_n(pivot, channels_, first);
    for (Index c = 0; c < channels_; ++c) {
      const double gap = pivot[c] - first[c];
      const double moved = sums[c] + (static_cast<double>(count) * gap);
      totals[c] += moved;
      totals[channels_ + c] += sums[channels_ + c] + (gap * (sums[c] + moved));
    }
    count_ += count;
  }

  void add(const Deviations& other) {
    add(other.numbers_.data() + (2 * channels_), other.numbers_.data(), other.count_);
  }

  void write_moments(Real* mean, Real* variance) const {
    const double inverse_count = 1 / static_cast<double>(std::max<Index>(count_, 1));
    for (Index c = 0; c < channels_; ++c) {
      const double gap = numbers_[c] * inverse_count;
      mean[c] = static_cast<Real>(numbers_[(2 * channels_) + c] + gap);
      variance[c] = scalar::at_least(
          static_cast<Real>((numbers_[channels_ + c] * inverse_count) - (gap * gap)), 0);
    }
  }

 private:
  Index channels_;
  alignas(64) Index count_ = 0;  // threads write those of neighbouring objects
  std::vector<double> numbers_;  // the two sums, and the first pixel
};

struct NormGradients {
  Real* d_scale;
  Real* d_shift;
  Real* terms;  // the slopes and then the offsets of BatchNormMicrokernels::gradient
};

// From the sums of BatchNormMicrokernels::gradient_sums.
void write_gradients(const NormConstants& constants, const double* totals, NormGradients out) {
  const Index channels = constants.form.channels;
  for (Index c = 0; c < channels; ++c) {
    const double inverse = constants.inverse_deviation[c];
    const double scaled = totals[channels + c] * inverse;
    const double factor = -constants.inverse_count * constants.form.scale[c];
    out.d_scale[c] = static_cast<Real>(scaled);
    out.d_shift[c] = static_cast<Real>(totals[c]);
    out.terms[c] = static_cast<Real>(factor * inverse * scaled);
    out.terms[channels + c] = static_cast<Real>(factor * totals[c]);
  }
}

// Calls visit(first item, pixels) for short blocks, whose sums are added up in double precision.
void for_each_short_block(Index pixels, Index channels, FunctionRef<void(Index, Index)> visit) {
  if (pixels == 0) return;
  const Index length = divide_up(pixels, divide_up(pixels, kLongestBlock));
  for (Index first = 0; first < pixels; first += length) {
    visit(first * channels, std::min(length, pixels - first));
  }
}

class MomentsChunks final : public ChunkKernel {
 public:
  MomentsChunks(const CpuBackend& backend, Index pixels, Index channels, Real* mean, Real* variance)
      : micro_(*backend.micro.batch_norm),
        pixels_(pixels),
        channels_(channels),
        mean_(mean),
        variance_(variance) {}

  Index scratch_size() const override { return 2 * channels_; }
  void begin(Index parts) override { parts_.assign(parts, Deviations(channels_)); }

  void run(const Chunk& chunk) const override {
    for_each_short_block(chunk.samples * pixels_, channels_, [&](Index at, Index count) {
      micro_.deviation_sums(chunk.in[0] + at, count, channels_, chunk.scratch);
      parts_[chunk.part].add<Real>(chunk.in[0] + at, chunk.scratch, count);
    });
  }

  void finish() override {
    for (std::size_t part = 1; part < parts_.size(); ++part) parts_[0].add(parts_[part]);
    parts_[0].write_moments(mean_, variance_);
  }

 private:
  const BatchNormMicrokernels& micro_;
  Index pixels_;
  Index channels_;
  Real* mean_;
  Real* variance_;
  mutable std::vector<Deviations> parts_;
};

// What the kernels below share.
class NormChunks : public ChunkKernel {
 protected:
  NormChunks(const CpuBackend& backend, const ChannelNorm& norm, Index pixels)
      : micro_(*backend.micro.batch_norm), constants_(norm), pixels_(pixels) {}

  const BatchNormMicrokernels& micro() const { return micro_; }
  const NormConstants& constants() const { return constants_; }
  const Normalization& form() const { return constants_.form; }
  Index pixels_of(const Chunk& chunk) const { return chunk.samples * pixels_; }

 private:
  const BatchNormMicrokernels& micro_;
  NormConstants constants_;
  Index pixels_;
};

class NormalizeChunks final : public NormChunks {
 public:
  NormalizeChunks(const CpuBackend& backend, const ChannelNorm& norm, Index pixels)
      : NormChunks(backend, norm, pixels) {}

  void run(const Chunk& chunk) const override {
    micro().normalize(form(), chunk.in[0], pixels_of(chunk), chunk.out[0]);
  }
};

class GradientSumsChunks final : public NormChunks {
 public:
  GradientSumsChunks(const CpuBackend& backend, const ChannelNorm& norm, Index pixels,
                     Real* d_scale, Real* d_shift, Real* terms)
      : NormChunks(backend, norm, pixels),
        size_(2 * norm.channels),
        out_{d_scale, d_shift, terms} {}

  Index scratch_size() const override { return size_; }
  void begin(Index parts) override { totals_ = Array<double>(parts * size_); }

  void run(const Chunk& chunk) const override {
    double* const totals = totals_.data() + (chunk.part * size_);
    if (chunk.first) std::fill_n(totals, size_, 0);
    for_each_short_block(pixels_of(chunk), form().channels, [&](Index at, Index count) {
      micro().gradient_sums(form(), chunk.in[0] + at, chunk.in[1] + at, count, chunk.scratch);
      for (Index i = 0; i < size_; ++i) totals[i] += chunk.scratch[i];
    });
  }

  void finish() override {
    for (Index at = size_; at < totals_.size(); at += size_) {
      for (Index i = 0; i < size_; ++i) totals_[i] += totals_[at + i];
    }
    write_gradients(constants(), totals_.data(), out_);
  }

 private:
  Index size_;
  NormGradients out_;
  Array<double> totals_;
};

class InputGradientChunks final : public NormChunks {
 public:
  InputGradientChunks(const CpuBackend& backend, const ChannelNorm& norm, Index pixels,
                      const Real* terms)
      : NormChunks(backend, norm, pixels), terms_(terms) {}

  void run(const Chunk& chunk) const override {
    micro().gradient(form(), terms_, terms_ + form().channels, chunk.in[0], chunk.in[1],
                     pixels_of(chunk), chunk.out[0]);
  }

 private:
  const Real* terms_;
};

template <class Kernel, class... Arguments>
std::unique_ptr<ChunkKernel> make_chunks(const CpuBackend& backend, Arguments... arguments) {
  return std::make_unique<Kernel>(backend, arguments...);
}

void moments(const CpuBackend& backend, const Real* x, Index pixels, Index channels, Real* mean,
             Real* variance) {
  const BlockSums blocks(pixels, channels, [&](Range part, Real* sums) {
    backend.micro.batch_norm->deviation_sums(x + (part.begin * channels), part.size(), channels,
                                             sums);
  });
  Deviations all(channels);
  for (Index block = 0; block < blocks.count(); ++block) {
    const Range own = blocks.pixels_of(block);
    all.add<Real>(x + (own.begin * channels), blocks.of(block), own.size());
  }
  all.write_moments(mean, variance);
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
  const Array<Real> terms(2 * channels);
  write_gradients(constants, totals.data(), {d_scale, d_shift, terms.data()});
  if (dx == nullptr) return;
  parallel_pieces(pixels, 3 * channels, [&](Range part) {
    const Index at = part.begin * channels;
    micro.gradient(form, terms.data(), terms.data() + channels, x + at, dy + at, part.size(),
                   dx + at);
  });
}

}  // namespace

const BatchNormKernels* batch_norm_kernels(Isa isa) {
  return bind_kernels<
      BatchNormKernels, moments, normalize, normalize_gradient,
      make_chunks<MomentsChunks, Index, Index, Real*, Real*>,
      make_chunks<NormalizeChunks, const ChannelNorm&, Index>,
      make_chunks<GradientSumsChunks, const ChannelNorm&, Index, Real*, Real*, Real*>,
      make_chunks<InputGradientChunks, const ChannelNorm&, Index, const Real*>>(isa);
}

}  // namespace sampan::cpu

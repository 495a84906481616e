#include <algorithm>

#include "sampan/backend/cpu/microkernels.h"
#include "sampan/backend/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sampan/backend/cpu/simd/batch_norm.cc"
#include <hwy/foreach_target.h>

#include "sampan/backend/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

// How far ahead an input that comes from memory is asked for. The hardware's own guess loses the
// track in a band, and at the end of each page.
constexpr Index kAhead = 1024;

// Calls body(first item, end of the items, channel, lanes) for each vector of channels in each band
// of rows. Bands are long enough to pay for loading a channel's constants, and short enough that
// memory is still read nearly in order.
template <class Body>
HWY_INLINE void for_each_column(Index rows, Index channels, const Body& body) {
  const Index band = std::clamp<Index>(256 / std::max<Index>(channels, 1), 4, 16);
  for (Index row = 0; row < rows; row += band) {
    const Index end = std::min(rows, row + band) * channels;
    for_each_vector(channels, [&](Index c, Index count) SAMPAN_INLINE_LAMBDA {
      body((row * channels) + c, end, c, count);
    });
  }
}

// The constants of one vector of channels.
class Channels {
 public:
  HWY_INLINE Channels(const Normalization& form, Index c, Index count)
      : mean_(load(form.mean + c, count)),
        scale_(load(form.scale + c, count)),
        shift_(load(form.shift + c, count)),
        low_(form.low),
        high_(form.high) {}

  HWY_INLINE Vector scale() const { return scale_; }
  HWY_INLINE Vector deviation(Vector x) const { return x - mean_; }
  HWY_INLINE Vector result(Vector d) const {
    return clamp(hn::MulAdd(d, scale_, shift_), low_, high_);
  }
  HWY_INLINE Vector passed(Vector d, Vector dy) const {
    const Vector y = hn::MulAdd(d, scale_, shift_);
    return hn::IfThenElseZero(hn::And(y > splat(low_), y < splat(high_)), dy);
  }

 private:
  Vector mean_;
  Vector scale_;
  Vector shift_;
  Real low_;
  Real high_;
};

void deviation_sums(const Real* x, Index rows, Index channels, Real* sums) {
  std::fill_n(sums, 2 * channels, 0);
  for_each_column(rows, channels,
                  [=](Index i, Index end, Index c, Index count) SAMPAN_INLINE_LAMBDA {
                    const Vector pivot = load(x + c, count);
                    Vector sum = zeros();
                    Vector squares = zeros();
                    for (; i < end; i += channels) {
                      prefetch(x, i + kAhead);
                      const Vector d = load(x + i, count) - pivot;
                      sum += d;
                      squares = hn::MulAdd(d, d, squares);
                    }
                    add_to(sum, sums + c, count);
                    add_to(squares, sums + channels + c, count);
                  });
}

void normalize(const Normalization& form, const Real* x, Index rows, Real* y) {
  const Index channels = form.channels;
  for_each_column(rows, channels,
                  [=](Index i, Index end, Index c, Index count) SAMPAN_INLINE_LAMBDA {
                    const Channels these(form, c, count);
                    for (; i < end; i += channels) {
                      prefetch(x, i + kAhead);
                      prefetch(y, i + kAhead);
                      store(these.result(these.deviation(load(x + i, count))), y + i, count);
                    }
                  });
}

void gradient_sums(const Normalization& form, const Real* x, const Real* dy, Index rows,
                   Real* sums) {
  const Index channels = form.channels;
  std::fill_n(sums, 2 * channels, 0);
  for_each_column(rows, channels,
                  [=](Index i, Index end, Index c, Index count) SAMPAN_INLINE_LAMBDA {
                    const Channels these(form, c, count);
                    Vector sum = zeros();
                    Vector products = zeros();
                    for (; i < end; i += channels) {
                      prefetch(x, i + kAhead);
                      prefetch(dy, i + kAhead);
                      const Vector d = these.deviation(load(x + i, count));
                      const Vector g = these.passed(d, load(dy + i, count));
                      sum += g;
                      products = hn::MulAdd(g, d, products);
                    }
                    add_to(sum, sums + c, count);
                    add_to(products, sums + channels + c, count);
                  });
}

void gradient(const Normalization& form, const Real* slope, const Real* offset, const Real* x,
              const Real* dy, Index rows, Real* dx) {
  const Index channels = form.channels;
  for_each_column(
      rows, channels, [=](Index i, Index end, Index c, Index count) SAMPAN_INLINE_LAMBDA {
        const Channels these(form, c, count);
        const Vector slopes = load(slope + c, count);
        const Vector offsets = load(offset + c, count);
        for (; i < end; i += channels) {
          prefetch(x, i + kAhead);
          prefetch(dy, i + kAhead);
          const Vector d = these.deviation(load(x + i, count));
          const Vector g = these.passed(d, load(dy + i, count));
          store(hn::MulAdd(g, these.scale(), hn::MulAdd(d, slopes, offsets)), dx + i, count);
        }
      });
}

constexpr BatchNormMicrokernels kKernels{deviation_sums, normalize, gradient_sums, gradient};

}  // namespace
}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
SAMPAN_EXPORT_KERNELS(BatchNormMicrokernels)
#endif

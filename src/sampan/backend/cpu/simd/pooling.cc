#include <algorithm>
#include <limits>

#include "sampan/backend/cpu/microkernels.h"
#include "sampan/backend/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sampan/backend/cpu/simd/pooling.cc"
#include <hwy/foreach_target.h>

#include "sampan/backend/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

// The part of the image under a window.
struct InputRegion {
  Range z;
  Range y;
  Range x;

  Index count() const { return z.size() * y.size() * x.size(); }
};

// Calls visit(input pixels, offset in y) for each position of those lines.
template <class Visit>
HWY_INLINE void for_each_position(const Pooling& p, Range lines, const Visit& visit) {
  const auto& [depth, height, width] = p.window;
  for (Index line = lines.begin; line < lines.end; ++line) {
    InputRegion inputs{depth.covered(line / height.output_size),
                       height.covered(line % height.output_size)};
    for (Index x = 0; x < width.output_size; ++x) {
      inputs.x = width.covered(x);
      visit(inputs, ((line * width.output_size) + x) * p.channels);
    }
  }
}

// Calls visit(offset in x) for each input pixel.
template <class Visit>
HWY_INLINE void for_each_input(const Pooling& p, const InputRegion& inputs, const Visit& visit) {
  for (Index z = inputs.z.begin; z < inputs.z.end; ++z) {
    for (Index y = inputs.y.begin; y < inputs.y.end; ++y) {
      const Index line = ((z * p.window[1].input_size) + y) * p.window[2].input_size;
      for (Index x = inputs.x.begin; x < inputs.x.end; ++x) visit((line + x) * p.channels);
    }
  }
}

HWY_INLINE bool averages(const Pooling& p) {
  return p.pool == Pool::kAverage || p.pool == Pool::kPaddedAverage;
}

HWY_INLINE Vector share(const Pooling& p, const InputRegion& inputs) {
  const Index count =
      p.pool == Pool::kAverage ? inputs.count() : volume(p.window, &WindowAxis::kernel_size);
  return splat(1 / static_cast<Real>(std::max<Index>(count, 1)));
}

void pool(const Pooling& pooling, const Real* x, Range lines, Real* y) {
  const Pooling p = pooling;  // a copy, which no store can change
  for_each_position(p, lines, [&](const InputRegion& inputs, Index at) SAMPAN_INLINE_LAMBDA {
    for_each_vector(p.channels, [&](Index c, Index count) SAMPAN_INLINE_LAMBDA {
      if (averages(p) || inputs.count() == 0) {
        Vector sum = zeros();
        for_each_input(p, inputs, [&](Index input) SAMPAN_INLINE_LAMBDA {
          sum += load(x + input + c, count);
        });
        store(sum * share(p, inputs), y + at + c, count);
        return;
      }
      // Max may drop a NaN, so those are collected apart. Their bits make any number a NaN.
      Vector best = splat(-std::numeric_limits<Real>::infinity());
      Vector nans = zeros();
      for_each_input(p, inputs, [&](Index input) SAMPAN_INLINE_LAMBDA {
        const Vector item = load(x + input + c, count);
        best = hn::Max(best, item);
        nans = hn::Or(nans, hn::IfThenZeroElse(item == item, item));
      });
      store(hn::Or(best, nans), y + at + c, count);
    });
  });
}

void pool_gradient(const Pooling& pooling, const Real* x, const Real* y, const Real* dy, Real* dx) {
  const Pooling p = pooling;
  std::fill_n(dx, volume(p.window, &WindowAxis::input_size) * p.channels, 0);
  const Range lines{0, p.window[0].output_size * p.window[1].output_size};
  for_each_position(p, lines, [&](const InputRegion& inputs, Index at) SAMPAN_INLINE_LAMBDA {
    for_each_vector(p.channels, [&](Index c, Index count) SAMPAN_INLINE_LAMBDA {
      Vector g = load(dy + at + c, count);
      if (averages(p)) {
        g *= share(p, inputs);
        for_each_input(p, inputs,
                       [&](Index input) SAMPAN_INLINE_LAMBDA { add_to(g, dx + input + c, count); });
        return;
      }
      const Vector best = load(y + at + c, count);
      for_each_input(p, inputs, [&](Index input) SAMPAN_INLINE_LAMBDA {
        const auto wins = load(x + input + c, count) == best;
        add_to(hn::IfThenElseZero(wins, g), dx + input + c, count);
        if (p.pool == Pool::kFirstMax) g = hn::IfThenZeroElse(wins, g);
      });
    });
  });
}

constexpr PoolingMicrokernels kKernels{pool, pool_gradient};

}  // namespace
}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
SAMPAN_EXPORT_KERNELS(PoolingMicrokernels)
#endif

#include "sampan/backend/update.h"

#include <algorithm>

#include "sampan/backend/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sampan/backend/cpu/simd/update.cc"
#include <hwy/foreach_target.h>

#include "sampan/backend/cpu/simd/vectors-inl.h"

// Every product that feeds a sum is fused by hand, so that the compiler cannot round a span's tail
// differently from its body.

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {
namespace {

using enum UpdateRule;

// How many vectors ahead of its use a vector is asked for.
constexpr Index kVectorsAhead = 32 * std::max<Index>(kLineItems / kLanes, 1);

constexpr bool uses_first(UpdateRule rule) {
  return rule == kRmsProp || rule == kAdaDelta || rule == kAdam || rule == kAdamax;
}

constexpr bool uses_second(UpdateRule rule) { return rule != kMomentum && rule != kLateMomentum; }

// Rows of one weight are common (a linear model of sparse features), and their state is adjacent:
// a masked load would wait for the masked store of the row before.
HWY_INLINE Vector read(const Real* from, Index count) {
  return count == 1 ? splat(*from) : load(from, count);
}

HWY_INLINE void write(Vector v, Real* to, Index count) {
  if (count == 1) {
    *to = hn::GetLane(v);
  } else {
    store(v, to, count);
  }
}

struct Lanes {
  Vector weight;
  Vector velocity;
  Vector first;
  Vector second;
};

template <UpdateRule rule>
HWY_INLINE Vector element_rate(const UpdateStep& step, Vector first, Vector second) {
  const Vector epsilon = splat(step.epsilon);
  if constexpr (rule == kAdaGrad) {
    return splat(1) / hn::Sqrt(second + epsilon);
  } else if constexpr (rule == kRmsProp) {
    return splat(1) / hn::Sqrt(hn::Max(hn::NegMulAdd(first, first, second), zeros()) + epsilon);
  } else if constexpr (rule == kAdaDelta) {
    return hn::Sqrt((first + epsilon) / (second + epsilon));
  } else {
    return splat(1);
  }
}

HWY_INLINE Vector blend(Real keep, Vector old, Real add, Vector item) {
  return hn::MulAdd(splat(keep), old, splat(add) * item);
}

// Returns the elements' rates.
template <UpdateRule rule>
HWY_INLINE Vector advance(const UpdateStep& step, const UpdateSpan& span, Vector g, Lanes& lanes) {
  auto& [w, v, f, s] = lanes;
  const Vector rate = splat(step.rate);
  if constexpr (rule == kAdam || rule == kAdamax) g = hn::MulAdd(splat(step.decay), w, g);
  if constexpr (uses_second(rule) && rule != kAdamax) s = blend(span.keep, s, span.add, g * g);
  if constexpr (rule == kAdam || rule == kAdamax) f = blend(step.first_keep, f, step.first_add, g);
  if constexpr (rule == kRmsProp) f = blend(span.keep, f, step.first_add, g);

  const Vector r = element_rate<rule>(step, f, s);
  if constexpr (rule == kLateMomentum) {
    w = w + blend(span.add, v, -step.rate, g);
    v = blend(span.keep, v, -step.rate, g);
  } else if constexpr (rule == kAdam) {
    w = hn::NegMulAdd(rate, f / (hn::Sqrt(s) + splat(step.epsilon)), splat(step.weight_keep) * w);
  } else if constexpr (rule == kAdamax) {
    s = hn::Max(splat(span.keep) * s, hn::Abs(g));
    w = hn::IfThenElse(s > zeros(), hn::NegMulAdd(rate, f / s, w), w);
  } else {
    if constexpr (rule == kAdaDelta)
      f = blend(step.first_keep, f, step.first_add, (r * g) * (r * g));
    v = hn::NegMulAdd(rate * r, hn::MulAdd(splat(step.decay), w, g), splat(step.momentum) * v);
    w = w + v;
  }
  return r;
}

HWY_INLINE Vector weight_after_decay(const UpdateStep& step, Vector amount, Vector weight) {
  const Vector magnitude = hn::NegMulAdd(amount, splat(step.decay_l1), hn::Abs(weight));
  return hn::CopySignToAbs(hn::Max(magnitude, zeros()), weight) /
         hn::MulAdd(amount, splat(step.decay_l2), splat(1));
}

// Walks the spans ahead of the update, and asks for their memory at the pace at which that uses it.
template <UpdateRule rule>
class SpanPrefetcher {
 public:
  SpanPrefetcher(const UpdateArrays& arrays, std::span<const UpdateSpan> spans)
      : arrays_(arrays), span_(spans.data()), end_(spans.data() + spans.size()) {
    for (Index i = 0; i < kVectorsAhead; ++i) advance();
  }

  HWY_INLINE void advance() {
    if (span_ == end_) return;
    const Index state = span_->state + done_;
    prefetch(arrays_.weights, span_->weights + done_);
    if (arrays_.velocity != nullptr) prefetch(arrays_.velocity, state);
    if constexpr (uses_first(rule)) prefetch(arrays_.first, state);
    if constexpr (uses_second(rule)) prefetch(arrays_.second, state);
    done_ += kLanes;
    if (done_ < span_->count) return;
    done_ = 0;
    ++span_;
  }

 private:
  UpdateArrays arrays_;
  const UpdateSpan* span_;
  const UpdateSpan* end_;
  Index done_ = 0;
};

// The arguments are copies, so that the compiler knows that no store changes them.
template <UpdateRule rule>
void update_by(const UpdateStep step, const UpdateArrays arrays,
               std::span<const UpdateSpan> spans) {
  const bool has_proximal_decay = step.has_proximal_decay();
  SpanPrefetcher<rule> prefetcher(arrays, spans);
  for (const UpdateSpan span : spans) {
    Real* weights = arrays.weights + span.weights;
    const Real* gradient = span.gradient < 0 ? nullptr : arrays.gradient + span.gradient;
    for_each_vector(span.count, [&](Index j, Index count) SAMPAN_INLINE_LAMBDA {
      prefetcher.advance();
      const Index at = span.state + j;
      const Vector given = load_or_zeros(gradient, j, count) * splat(step.gradient_scale);
      const Vector g = hn::Clamp(given, splat(-step.clip), splat(step.clip));
      Lanes lanes{read(weights + j, count),
                  arrays.velocity != nullptr ? read(arrays.velocity + at, count) : zeros(),
                  uses_first(rule) ? read(arrays.first + at, count) : zeros(),
                  uses_second(rule) ? read(arrays.second + at, count) : zeros()};
      const Vector r = advance<rule>(step, span, g, lanes);
      if (has_proximal_decay)
        lanes.weight = weight_after_decay(step, splat(span.batches) * r, lanes.weight);
      write(lanes.weight, weights + j, count);
      if (arrays.velocity != nullptr) write(lanes.velocity, arrays.velocity + at, count);
      if constexpr (uses_first(rule)) write(lanes.first, arrays.first + at, count);
      if constexpr (uses_second(rule)) write(lanes.second, arrays.second + at, count);
    });
  }
}

void update(const UpdateStep& step, const UpdateArrays& arrays, std::span<const UpdateSpan> spans) {
  switch (step.rule) {
    case kMomentum:
      return update_by<kMomentum>(step, arrays, spans);
    case kAdaGrad:
      return update_by<kAdaGrad>(step, arrays, spans);
    case kRmsProp:
      return update_by<kRmsProp>(step, arrays, spans);
    case kAdaDelta:
      return update_by<kAdaDelta>(step, arrays, spans);
    case kAdam:
      return update_by<kAdam>(step, arrays, spans);
    case kAdamax:
      return update_by<kAdamax>(step, arrays, spans);
    case kLateMomentum:
      return update_by<kLateMomentum>(step, arrays, spans);
  }
}

void decay_weights(const UpdateStep& step, const UpdateArrays& arrays,
                   std::span<const UpdateSpan> spans) {
  // Without a first accumulator, RMSProp's rate is AdaGrad's.
  const bool adaptive = step.rule == kAdaGrad || step.rule == kRmsProp;
  for (const UpdateSpan& span : spans) {
    Real* weights = arrays.weights + span.weights;
    for_each_vector(span.count, [&](Index j, Index count) SAMPAN_INLINE_LAMBDA {
      Vector r = splat(1);
      if (adaptive) {
        r = element_rate<kRmsProp>(step, load_or_zeros(arrays.first, span.state + j, count),
                                   load(arrays.second + span.state + j, count));
      }
      store(weight_after_decay(step, splat(span.batches) * r, load(weights + j, count)),
            weights + j, count);
    });
  }
}

Real sum_squares(const Real* items, Index size, Real scale) {
  return sum_over<4>(size, [=](Vector sum, Index j, Index count) SAMPAN_INLINE_LAMBDA {
    const Vector scaled = splat(scale) * load(items + j, count);
    return hn::MulAdd(scaled, scaled, sum);
  });
}

constexpr UpdateKernels kKernels{update,
                                 by_reference<UpdateKernels, &UpdateKernels::update_table>,
                                 decay_weights,
                                 sum_squares,
                                 by_reference<UpdateKernels, &UpdateKernels::copy_weights>,
                                 by_reference<UpdateKernels, &UpdateKernels::move_average>,
                                 by_reference<UpdateKernels, &UpdateKernels::add_to_sums>,
                                 by_reference<UpdateKernels, &UpdateKernels::take_sums>,
                                 by_reference<UpdateKernels, &UpdateKernels::prune>};

}  // namespace
}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
SAMPAN_EXPORT_KERNELS(UpdateKernels)
#endif

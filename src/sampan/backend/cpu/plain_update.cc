#include <algorithm>
#include <cmath>

#include "sampan/backend/cpu/tables.h"
#include "sampan/backend/update.h"

namespace sampan::cpu {
namespace {

struct Element {
  Real weight = 0;
  Real velocity = 0;
  Real first = 0;
  Real second = 0;
};

Element load(const UpdateArrays& arrays, const UpdateSpan& span, Index i) {
  const auto state = [&](const Real* array) {
    return array == nullptr ? 0 : array[span.state + i];
  };
  return {arrays.weights[span.weights + i], state(arrays.velocity), state(arrays.first),
          state(arrays.second)};
}

void store(const Element& element, const UpdateArrays& arrays, const UpdateSpan& span, Index i) {
  arrays.weights[span.weights + i] = element.weight;
  if (arrays.velocity != nullptr) arrays.velocity[span.state + i] = element.velocity;
  if (arrays.first != nullptr) arrays.first[span.state + i] = element.first;
  if (arrays.second != nullptr) arrays.second[span.state + i] = element.second;
}

Real element_rate(const UpdateStep& step, const Element& element) {
  switch (step.rule) {
    case UpdateRule::kAdaGrad:
      return 1 / std::sqrt(element.second + step.epsilon);
    case UpdateRule::kRmsProp: {
      // Rounding can make the variance of a steady gradient negative.
      const Real variance = std::max<Real>(element.second - (element.first * element.first), 0);
      return 1 / std::sqrt(variance + step.epsilon);
    }
    case UpdateRule::kAdaDelta:
      return std::sqrt((element.first + step.epsilon) / (element.second + step.epsilon));
    default:
      return 1;
  }
}

// Returns the element's rate.
Real advance(const UpdateStep& step, const UpdateSpan& span, Real g, Element& element) {
  auto& [w, v, f, s] = element;
  if (step.rule == UpdateRule::kLateMomentum) {
    w += (span.add * v) - (step.rate * g);
    v = (span.keep * v) - (step.rate * g);
    return 1;
  }
  if (step.rule == UpdateRule::kAdamax) {
    f = (step.first_keep * f) + (step.first_add * g);
    s = std::max(span.keep * s, std::abs(g));
    if (s > 0) w -= step.rate * (f / s);
    return 1;
  }
  s = (span.keep * s) + (span.add * g * g);
  if (step.rule == UpdateRule::kAdam) {
    f = (step.first_keep * f) + (step.first_add * g);
    w = (step.weight_keep * w) - (step.rate * (f / (std::sqrt(s) + step.epsilon)));
    return 1;
  }
  if (step.rule == UpdateRule::kRmsProp) f = (span.keep * f) + (step.first_add * g);
  const Real r = element_rate(step, element);
  if (step.rule == UpdateRule::kAdaDelta) {
    f = (step.first_keep * f) + (step.first_add * (r * g) * (r * g));
  }
  v = (step.momentum * v) - (step.rate * r * (g + (step.decay * w)));
  w += v;
  return r;
}

Real shrunk(const UpdateStep& step, Real amount, Real weight) {
  const Real magnitude = std::max<Real>(std::abs(weight) - (amount * step.shrink_l1), 0);
  return std::copysign(magnitude, weight) / (1 + (amount * step.shrink_l2));
}

void update(const UpdateStep& step, const UpdateArrays& arrays, std::span<const UpdateSpan> spans) {
  for (const UpdateSpan& span : spans) {
    for (Index i = 0; i < span.count; ++i) {
      const Real given = span.gradient < 0 ? 0 : arrays.gradient[span.gradient + i];
      const Real g = std::clamp(given * step.gradient_scale, -step.clip, step.clip);
      Element element = load(arrays, span, i);
      const Real r = advance(step, span, g, element);
      if (step.shrinks()) element.weight = shrunk(step, span.batches * r, element.weight);
      store(element, arrays, span, i);
    }
  }
}

void shrink(const UpdateStep& step, const UpdateArrays& arrays, std::span<const UpdateSpan> spans) {
  for (const UpdateSpan& span : spans) {
    for (Index i = 0; i < span.count; ++i) {
      const Element element = load(arrays, span, i);
      arrays.weights[span.weights + i] =
          shrunk(step, span.batches * element_rate(step, element), element.weight);
    }
  }
}

Real sum_squares(const Real* items, Index count, Real scale) {
  double sum = 0;
  for (Index i = 0; i < count; ++i) sum += (scale * items[i]) * (scale * items[i]);
  return static_cast<Real>(sum);
}

}  // namespace

template <>
const UpdateKernels* plain_kernels() {
  static constexpr UpdateKernels kKernels{update, shrink, sum_squares};
  return &kKernels;
}

}  // namespace sampan::cpu

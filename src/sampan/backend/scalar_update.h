#pragma once

// The update of one element. `arrays` has the members of UpdateArrays, as pointers or as a
// device's views.

#include "sampan/backend/scalar.h"
#include "sampan/backend/update.h"

namespace sampan::scalar {

struct UpdateItem {
  Real weight = 0;
  Real velocity = 0;
  Real first = 0;
  Real second = 0;
};

SAMPAN_SHARED UpdateItem load(const auto& arrays, const UpdateSpan& span, Index i) {
  const auto state = [&](const auto& array) {
    return array == nullptr ? 0 : array[span.state + i];
  };
  return {arrays.weights[span.weights + i], state(arrays.velocity), state(arrays.first),
          state(arrays.second)};
}

SAMPAN_SHARED void store(const UpdateItem& element, const auto& arrays, const UpdateSpan& span,
                         Index i) {
  arrays.weights[span.weights + i] = element.weight;
  if (arrays.velocity != nullptr) arrays.velocity[span.state + i] = element.velocity;
  if (arrays.first != nullptr) arrays.first[span.state + i] = element.first;
  if (arrays.second != nullptr) arrays.second[span.state + i] = element.second;
}

SAMPAN_SHARED inline Real element_rate(const UpdateStep& step, const UpdateItem& element) {
  switch (step.rule) {
    case UpdateRule::kAdaGrad:
      return 1 / std::sqrt(element.second + step.epsilon);
    case UpdateRule::kRmsProp: {
      // Rounding can make the variance of a steady gradient negative.
      const Real variance = at_least(element.second - (element.first * element.first), 0);
      return 1 / std::sqrt(variance + step.epsilon);
    }
    case UpdateRule::kAdaDelta:
      return std::sqrt((element.first + step.epsilon) / (element.second + step.epsilon));
    default:
      return 1;
  }
}

// Returns the element's rate.
SAMPAN_SHARED inline Real advance(const UpdateStep& step, const UpdateSpan& span, Real g,
                                  UpdateItem& element) {
  auto& [w, v, f, s] = element;
  if (step.rule == UpdateRule::kLateMomentum) {
    w += (span.add * v) - (step.rate * g);
    v = (span.keep * v) - (step.rate * g);
    return 1;
  }
  if (step.rule == UpdateRule::kAdam || step.rule == UpdateRule::kAdamax) g += step.decay * w;
  if (step.rule == UpdateRule::kAdamax) {
    f = (step.first_keep * f) + (step.first_add * g);
    s = at_least(span.keep * s, std::abs(g));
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

SAMPAN_SHARED inline Real weight_after_decay(const UpdateStep& step, Real amount, Real weight) {
  const Real magnitude = at_least(std::abs(weight) - (amount * step.decay_l1), 0);
  return std::copysign(magnitude, weight) / (1 + (amount * step.decay_l2));
}

SAMPAN_SHARED void update(const UpdateStep& step, const auto& arrays, const UpdateSpan& span,
                          Index i) {
  const Real given = span.gradient < 0 ? 0 : arrays.gradient[span.gradient + i];
  const Real g = clamp(given * step.gradient_scale, -step.clip, step.clip);
  UpdateItem element = load(arrays, span, i);
  const Real r = advance(step, span, g, element);
  if (step.has_proximal_decay())
    element.weight = weight_after_decay(step, span.batches * r, element.weight);
  store(element, arrays, span, i);
}

// `rows` has `count` items.
SAMPAN_SHARED void update_table(const UpdateStep& step, const auto& arrays, UpdateSpan table,
                                const auto& rows, Index count, Index width, Index i) {
  const Index row = i / width;
  Index place = 0;
  for (Index end = count; place < end;) {
    const Index middle = (place + end) / 2;
    rows[middle] < row ? place = middle + 1 : end = middle;
  }
  table.weights += row * width;
  table.state += row * width;
  table.gradient = place < count && rows[place] == row ? place * width : -1;
  update(step, arrays, table, i - (row * width));
}

constexpr Real moved_average(Real moving, Real observed, Real fraction) {
  return (fraction * moving) + ((1 - fraction) * observed);
}

SAMPAN_SHARED void decay_weights(const UpdateStep& step, const auto& arrays, const UpdateSpan& span,
                                 Index i) {
  const UpdateItem element = load(arrays, span, i);
  arrays.weights[span.weights + i] =
      weight_after_decay(step, span.batches * element_rate(step, element), element.weight);
}

SAMPAN_SHARED Real pruned(const auto& mask, Index element, Real item) {
  return ((mask[element / kMaskWordBits] >> (element % kMaskWordBits)) & 1) != 0 ? item : 0;
}

}  // namespace sampan::scalar

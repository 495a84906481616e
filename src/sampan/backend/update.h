#pragma once

#include <limits>
#include <span>

#include "sampan/base/types.h"

namespace sampan {

// With w the weights, g the gradient, v the velocity, f and s the first and second accumulators,
// and `keep` and `add` those of the span. The first four rules find an element's rate r, and then
//     v = momentum * v - rate * r * (g + decay * w);  w += v
// For the others r is 1. kAdam and kAdamax begin with g += decay * w.
enum class UpdateRule : char {
  kMomentum,      // r = 1
  kAdaGrad,       // s = keep * s + add * g^2;  r = 1 / sqrt(s + epsilon)
  kRmsProp,       // s likewise;  f = keep * f + first_add * g;  r = 1 / sqrt(s - f^2 + epsilon)
  kAdaDelta,      // s likewise;  r = sqrt((f + epsilon) / (s + epsilon));
                  // f = first_keep * f + first_add * (r * g)^2
  kAdam,          // s likewise;  f = first_keep * f + first_add * g;
                  // w = weight_keep * w - rate * f / (sqrt(s) + epsilon)
  kAdamax,        // f likewise;  s = max(keep * s, |g|);  w -= rate * f / s, unless s is 0
  kLateMomentum,  // w += add * v - rate * g;  v = keep * v - rate * g
};

// What is the same for all elements of a parameter in one step.
struct UpdateStep {
  UpdateRule rule = UpdateRule::kMomentum;
  Real gradient_scale = 1;  // applied first
  Real clip = std::numeric_limits<Real>::infinity();
  Real rate = 0;
  Real momentum = 0;
  Real decay = 0;
  Real first_keep = 0;
  Real first_add = 0;
  Real epsilon = 0;
  Real weight_keep = 1;
  // Last, with k = batches * r: w moves k * decay_l1 towards 0, then w /= 1 + k * decay_l2.
  Real decay_l1 = 0;
  Real decay_l2 = 0;

  constexpr bool has_proximal_decay() const { return decay_l1 != 0 || decay_l2 != 0; }
};

// Arrays that the rule does not use are null, and so is the velocity if the momentum is 0.
struct UpdateArrays {
  Real* weights = nullptr;
  const Real* gradient = nullptr;
  Real* velocity = nullptr;
  Real* first = nullptr;
  Real* second = nullptr;
};

// `count` consecutive elements, with their offsets in the arrays.
struct UpdateSpan {
  Index count;
  Index weights;
  Index state;
  Index gradient;  // -1 where the gradient is zero
  Real keep;
  Real add;
  Real batches;
};

constexpr Index kMaskWordBits = 64;

struct UpdateKernels {
  // One pass over the spans, which do not overlap. An element's result does not depend on how
  // elements are grouped into spans.
  void (*update)(const UpdateStep& step, const UpdateArrays& arrays,
                 std::span<const UpdateSpan> spans);
  // The same for a span that is a whole table, whose gradient holds only the rising `rows`.
  void (*update_table)(const UpdateStep& step, const UpdateArrays& arrays, const UpdateSpan& table,
                       std::span<const Index> rows, Index width);
  // Only the proximal weight decay, with r found from the accumulators as they are. Not for
  // kAdaDelta.
  void (*decay_weights)(const UpdateStep& step, const UpdateArrays& arrays,
                        std::span<const UpdateSpan> spans);
  // The sum of (scale * item)^2.
  Real (*sum_squares)(const Real* items, Index count, Real scale);
  // Of weights that are about to be updated, and that somebody else still reads.
  void (*copy_weights)(const Real* from, Index count, Real* to);
  // moving = fraction * moving + (1 - fraction) * observed
  void (*move_average)(Real* moving, const Real* observed, Index count, Real fraction);

  // For averaged parameters, whose sums lie in the device's memory too: sums += factor * weights
  void (*add_to_sums)(double* sums, const Real* weights, Index count, double factor);
  // out = (sums + previous) / divisor. `previous` is optional.
  void (*take_sums)(const double* sums, const Real* previous, Index count, double divisor,
                    Real* out);
  // For pruning: those rows of `out` are those of `in`, with zeros where the mask's bit is clear.
  // Row r stands for row index[r] of the mask, or for row r if the index is null.
  void (*prune)(std::span<const Index> mask, const Index* index, Range rows, Index width,
                const Real* in, Real* out);
};

}  // namespace sampan

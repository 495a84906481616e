#include "sampan/backend/cpu/tables.h"
#include "sampan/backend/scalar_update.h"

namespace sampan::cpu {
namespace {

void update(const UpdateStep& step, const UpdateArrays& arrays, std::span<const UpdateSpan> spans) {
  for (const UpdateSpan& span : spans) {
    for (Index i = 0; i < span.count; ++i) scalar::update(step, arrays, span, i);
  }
}

void decay_weights(const UpdateStep& step, const UpdateArrays& arrays,
                   std::span<const UpdateSpan> spans) {
  for (const UpdateSpan& span : spans) {
    for (Index i = 0; i < span.count; ++i) scalar::decay_weights(step, arrays, span, i);
  }
}

Real sum_squares(const Real* items, Index count, Real scale) {
  double sum = 0;
  for (Index i = 0; i < count; ++i) sum += (scale * items[i]) * (scale * items[i]);
  return static_cast<Real>(sum);
}

}  // namespace

template <>
const UpdateKernels* reference_kernels() {
  static constexpr UpdateKernels kKernels{update, decay_weights, sum_squares};
  return &kKernels;
}

}  // namespace sampan::cpu

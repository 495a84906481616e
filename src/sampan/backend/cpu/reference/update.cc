#include <algorithm>

#include "sampan/backend/cpu/tables.h"
#include "sampan/backend/scalar_update.h"

namespace sampan::cpu {
namespace {

void update(const UpdateStep& step, const UpdateArrays& arrays, std::span<const UpdateSpan> spans) {
  for (const UpdateSpan& span : spans) {
    for (Index i = 0; i < span.count; ++i) scalar::update(step, arrays, span, i);
  }
}

void update_table(const UpdateStep& step, const UpdateArrays& arrays, const UpdateSpan& table,
                  std::span<const Index> rows, Index width) {
  for (Index i = 0; i < table.count; ++i)
    scalar::update_table(step, arrays, table, rows, std::ssize(rows), width, i);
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

void copy_weights(const Real* from, Index count, Real* to) { std::copy_n(from, count, to); }

void move_average(Real* moving, const Real* observed, Index count, Real fraction) {
  for (Index i = 0; i < count; ++i)
    moving[i] = scalar::moved_average(moving[i], observed[i], fraction);
}

void add_to_sums(double* sums, const Real* weights, Index count, double factor) {
  for (Index i = 0; i < count; ++i) sums[i] += factor * weights[i];
}

void take_sums(const double* sums, const Real* previous, Index count, double divisor, Real* out) {
  for (Index i = 0; i < count; ++i)
    out[i] = static_cast<Real>((sums[i] + (previous == nullptr ? 0 : previous[i])) / divisor);
}

void prune(std::span<const Index> mask, const Index* index, Range rows, Index width, const Real* in,
           Real* out) {
  for (Index r = rows.begin; r < rows.end; ++r) {
    const Index first = (index == nullptr ? r : index[r]) * width;
    for (Index j = 0; j < width; ++j)
      out[(r * width) + j] = scalar::pruned(mask, first + j, in[(r * width) + j]);
  }
}

}  // namespace

template <>
const UpdateKernels* reference_kernels() {
  static constexpr UpdateKernels kKernels{update,      update_table, decay_weights,
                                          sum_squares, copy_weights, move_average,
                                          add_to_sums, take_sums,    prune};
  return &kKernels;
}

}  // namespace sampan::cpu

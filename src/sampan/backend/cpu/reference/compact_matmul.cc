#include <algorithm>
#include <vector>

#include "sampan/backend/cpu/microkernels.h"
#include "sampan/backend/cpu/tables.h"

namespace sampan::cpu {
namespace {

// The weights are read in place, so a panel is one column and nothing is packed.
Index nothing_packed(Index /*inner*/, Index /*columns*/) { return 0; }
void pack_nothing(const WeightView& /*weights*/, Range /*panels*/, Real* /*packed*/) {}

void write_product(const Matmul& p, Index row, Index column, Real product) {
  if (p.addend.data != nullptr) product += p.addend.data[(row * p.addend.stride) + column];
  if (p.bias != nullptr) product += p.bias[column];
  p.out.data[(row * p.out.stride) + column] = p.relu && product < 0 ? 0 : product;
}

void multiply_bfloat16(const Matmul& p, Range columns) {
  for (Index r = 0; r < p.rows; ++r) {
    for (Index c = columns.begin; c < columns.end; ++c) {
      Real sum = 0;
      for (Index k = 0; k < p.inner; ++k) {
        sum += p.a.data[(r * p.a.stride) + k] *
               scalar::from_bfloat16(p.weights.halves[p.weights.place(k, c)]);
      }
      write_product(p, r, c, sum);
    }
  }
}

void multiply_int8(const Matmul& p, Range columns) {
  std::vector<int> integers(p.inner);
  for (Index r = 0; r < p.rows; ++r) {
    const Real* row = p.a.data + (r * p.a.stride);
    Real low = 0;
    Real high = 0;
    for (Index k = 0; k < p.inner; ++k) {
      low = std::min(low, row[k]);
      high = std::isnan(row[k]) ? row[k] : std::max(high, row[k]);
    }
    const scalar::RowLevels levels(low, high);
    for (Index k = 0; k < p.inner; ++k) integers[k] = levels.level(row[k]) - levels.zero;
    for (Index c = columns.begin; c < columns.end; ++c) {
      std::int32_t sum = 0;
      for (Index k = 0; k < p.inner; ++k)
        sum += integers[k] * p.weights.integers[p.weights.place(k, c)];
      write_product(p, r, c, static_cast<Real>(sum) * (levels.step * p.weights.scales[c]));
    }
  }
}

}  // namespace

template <>
const Bfloat16Microkernels* reference_kernels() {
  static constexpr Bfloat16Microkernels kKernels{
      {1, nothing_packed, pack_nothing, multiply_bfloat16}};
  return &kKernels;
}

template <>
const Int8Microkernels* reference_kernels() {
  static constexpr Int8Microkernels kKernels{{1, nothing_packed, pack_nothing, multiply_int8}};
  return &kKernels;
}

}  // namespace sampan::cpu

#include "sampan/backend/layer_norm.h"

#include <cmath>
#include <vector>

#include "sampan/backend/cpu/tables.h"

namespace sampan::cpu {
namespace {

// Sets `row` to one row with mean 0 and variance 1, and returns the factor that took it there.
double standardize(const LayerNorm& norm, Index r, std::vector<double>& row) {
  const auto count = static_cast<double>(norm.width);
  double mean = 0;
  for (Index j = 0, i = r * norm.width; j < norm.width; ++j, ++i) {
    row[j] = norm.addend != nullptr ? norm.x[i] + norm.addend[i] : norm.x[i];
    mean += row[j] / count;
  }
  double variance = 0;
  for (const double item : row) variance += (item - mean) * (item - mean) / count;
  const double factor = 1 / std::sqrt(variance + norm.epsilon);
  for (double& item : row) item = (item - mean) * factor;
  return factor;
}

void normalize_rows(const LayerNorm& norm, Real* y) {
  std::vector<double> row(norm.width);
  for (Index r = 0; r < norm.rows; ++r, y += norm.width) {
    standardize(norm, r, row);
    for (Index j = 0; j < norm.width; ++j) {
      y[j] = static_cast<Real>((row[j] * (norm.gain != nullptr ? norm.gain[j] : 1)) +
                               (norm.bias != nullptr ? norm.bias[j] : 0));
    }
  }
}

void normalize_rows_gradient(const LayerNorm& norm, const Real* dy, Real* dx) {
  std::vector<double> row(norm.width);
  const auto count = static_cast<double>(norm.width);
  for (Index r = 0; r < norm.rows; ++r, dy += norm.width, dx += norm.width) {
    const double factor = standardize(norm, r, row);
    const auto g = [&](Index j) {
      return double{dy[j]} * (norm.gain != nullptr ? norm.gain[j] : 1);
    };
    double mean = 0;
    double slope = 0;
    for (Index j = 0; j < norm.width; ++j) {
      mean += g(j) / count;
      slope += g(j) * row[j] / count;
    }
    for (Index j = 0; j < norm.width; ++j)
      dx[j] = static_cast<Real>(factor * (g(j) - mean - (slope * row[j])));
  }
}

}  // namespace

template <>
const LayerNormKernels* reference_kernels() {
  static constexpr LayerNormKernels kKernels{normalize_rows, normalize_rows_gradient};
  return &kKernels;
}

}  // namespace sampan::cpu

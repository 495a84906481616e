#include "sampan/backend/cuda/kernels/reduce.h"
#include "sampan/backend/cuda/kernels/tables.h"

namespace sampan::cuda {
namespace {

struct RowMoments {
  Real mean = 0;
  Real factor = 0;
};

// The rows of a LayerNorm, taken to mean 0 and variance 1.
struct StandardRows {
  In x;
  In addend;
  In gains;
  View<RowMoments> moments;

  constexpr Real sum(Index i) const { return addend == nullptr ? x[i] : x[i] + addend[i]; }
  constexpr Real at(Index r, Index i) const {
    return (sum(i) - moments[r].mean) * moments[r].factor;
  }
  constexpr Real gain(Index j) const { return gains == nullptr ? 1 : gains[j]; }
};

StandardRows standardize_rows(const LayerNorm& norm, View<RowMoments> moments) {
  const StandardRows rows{norm.x, norm.addend, norm.gain, moments};
  const auto count = static_cast<double>(norm.width);
  const double epsilon = norm.epsilon;
  reduce<Sum>(
      {norm.rows, norm.width}, 1,
      [=] SAMPAN_SHARED(Index, Index i, Index) { return Sum{rows.sum(i)}; },
      [=] SAMPAN_SHARED(Index r, Index, Sum sum) {
        moments[r] = {static_cast<Real>(sum.value / count), 1};
      });
  reduce<Sum>(
      {norm.rows, norm.width}, 1,
      [=] SAMPAN_SHARED(Index r, Index i, Index) {
        const double deviation = rows.sum(i) - moments[r].mean;
        return Sum{deviation * deviation};
      },
      [=] SAMPAN_SHARED(Index r, Index, Sum sum) {
        moments[r].factor = static_cast<Real>(1 / std::sqrt((sum.value / count) + epsilon));
      });
  return rows;
}

void layer_norm(const LayerNorm& norm, Out y) {
  const Scratch<RowMoments> moments(norm.rows);
  const StandardRows rows = standardize_rows(norm, moments.view());
  const In bias = norm.bias;
  const Index width = norm.width;
  launch(norm.rows, width, [=] SAMPAN_SHARED(Index r, Index j) {
    const Index i = (r * width) + j;
    y[i] = (rows.at(r, i) * rows.gain(j)) + (bias == nullptr ? 0 : bias[j]);
  });
}

void layer_norm_gradient(const LayerNorm& norm, In dy, Out dx) {
  const Scratch<RowMoments> moments(norm.rows);
  const StandardRows rows = standardize_rows(norm, moments.view());
  const Scratch<TwoSums> scratch(norm.rows);
  const View<TwoSums> sums = scratch.view();
  const Index width = norm.width;
  reduce<TwoSums>(
      {norm.rows, width}, 1,
      [=] SAMPAN_SHARED(Index r, Index i, Index) {
        const double g = dy[i] * rows.gain(i % width);
        return TwoSums{g, g * rows.at(r, i)};
      },
      [=] SAMPAN_SHARED(Index r, Index, TwoSums total) { sums[r] = total; });
  launch(norm.rows, width, [=] SAMPAN_SHARED(Index r, Index j) {
    const Index i = (r * width) + j;
    const double common =
        (sums[r].first + (sums[r].second * rows.at(r, i))) / static_cast<double>(width);
    dx[i] = rows.moments[r].factor * ((dy[i] * rows.gain(j)) - static_cast<Real>(common));
  });
}

}  // namespace

void add_layer_norm_kernels(Tables& tables) {
  tables.layer_norm = {Entry<layer_norm>(), Entry<layer_norm_gradient>()};
}

}  // namespace sampan::cuda

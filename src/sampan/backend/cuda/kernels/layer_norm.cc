#include "sampan/backend/cuda/kernels/reduce.h"
#include "sampan/backend/cuda/kernels/tables.h"

namespace sampan::cuda {
namespace {

// A row of a LayerNorm, taken to mean 0 and variance 1.
struct StandardRow {
  In x;
  In addend;
  Real mean = 0;
  Real factor = 0;

  constexpr Real sum(Index j) const { return addend == nullptr ? x[j] : x[j] + addend[j]; }
  constexpr Real at(Index j) const { return (sum(j) - mean) * factor; }
};

struct LayerNormViews {
  LayerNormViews(const LayerNorm& norm)
      : rows(norm.rows),
        width(norm.width),
        epsilon(norm.epsilon),
        x(norm.x),
        addend(norm.addend),
        gains(norm.gain),
        bias(norm.bias) {}

  constexpr Real gain(Index j) const { return gains == nullptr ? 1 : gains[j]; }

  SAMPAN_SHARED StandardRow row_of(const Block& block) const {
    const Index first = block.number() * width;
    const auto count = static_cast<double>(width);
    StandardRow row{x + first, addend == nullptr ? In() : addend + first};
    row.mean = static_cast<Real>(
        block.reduce<Sum>(width, [&](Index j) { return Sum{row.sum(j)}; }).value / count);
    const Sum squares = block.reduce<Sum>(width, [&](Index j) {
      const double deviation = row.sum(j) - row.mean;
      return Sum{deviation * deviation};
    });
    row.factor = static_cast<Real>(1 / std::sqrt((squares.value / count) + epsilon));
    return row;
  }

  Index rows;
  Index width;
  double epsilon;
  In x, addend, gains, bias;
};

void layer_norm(LayerNormViews norm, Out y) {
  launch_blocks(norm.rows, block_for(norm.width), [=] SAMPAN_SHARED(const Block& block) {
    const StandardRow row = norm.row_of(block);
    block.each(norm.width, [&](Index j) {
      y[(block.number() * norm.width) + j] =
          (row.at(j) * norm.gain(j)) + (norm.bias == nullptr ? 0 : norm.bias[j]);
    });
  });
}

void layer_norm_gradient(LayerNormViews norm, In dy, Out dx) {
  launch_blocks(norm.rows, block_for(norm.width), [=] SAMPAN_SHARED(const Block& block) {
    const Index first = block.number() * norm.width;
    const StandardRow row = norm.row_of(block);
    const TwoSums sums = block.reduce<TwoSums>(norm.width, [&](Index j) {
      const double g = dy[first + j] * norm.gain(j);
      return TwoSums{g, g * row.at(j)};
    });
    const double share = 1 / static_cast<double>(norm.width);
    block.each(norm.width, [&](Index j) {
      const auto common = static_cast<Real>((sums.first + (sums.second * row.at(j))) * share);
      dx[first + j] = row.factor * ((dy[first + j] * norm.gain(j)) - common);
    });
  });
}

}  // namespace

void add_layer_norm_kernels(Tables& tables) {
  tables.layer_norm = {Entry<layer_norm>(), Entry<layer_norm_gradient>()};
}

}  // namespace sampan::cuda

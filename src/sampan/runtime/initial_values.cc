#include "sampan/runtime/initial_values.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "sampan/base/thread_pool.h"

namespace sampan {
namespace {

// Marsaglia and Tsang's ziggurat method: the area under the bell curve is covered by equal strips,
// so that nearly every draw costs one hash, one product and one comparison.
class Ziggurat {
 public:
  Ziggurat() noexcept {
    edge_[0] = kStripArea / bell(kTailStart);
    edge_[1] = kTailStart;
    for (int i = 2; i < kStrips; ++i) {
      edge_[i] = std::sqrt(-2 * std::log((kStripArea / edge_[i - 1]) + bell(edge_[i - 1])));
    }
    for (int i = 0; i <= kStrips; ++i) height_[i] = bell(edge_[i]);
  }

  double normal(RandomKey key) const {
    for (;; key = key.child(1)) {
      const std::uint64_t strip = key.bits() % kStrips;
      const auto position = static_cast<double>(static_cast<std::int64_t>(key.bits()) >> 11);
      const double x = position * 0x1p-52 * edge_[strip];
      if (std::abs(x) < edge_[strip + 1]) return x;
      if (strip == 0) return std::copysign(tail(key), x);
      const double y = height_[strip] + (key.uniform(0) * (height_[strip + 1] - height_[strip]));
      if (y < bell(x)) return x;
    }
  }

 private:
  static constexpr int kStrips = 256;
  static constexpr double kTailStart = 3.6541528853610088;
  static constexpr double kStripArea = 0.00492867323399;

  static double bell(double x) { return std::exp(-0.5 * x * x); }

  static double tail(RandomKey key) {
    for (Index draw = 0;; draw += 2) {
      const double x = -std::log(1 - key.uniform(draw)) / kTailStart;
      if (-2 * std::log(1 - key.uniform(draw + 1)) > x * x) return kTailStart + x;
    }
  }

  std::array<double, kStrips + 1> edge_{};
  std::array<double, kStrips + 1> height_{};
};

const Ziggurat kZiggurat;

// In floats touched, the unit of parallel_ranges.
constexpr Index kDrawCost = 16;

}  // namespace

InitialValues::InitialValues(std::uint64_t seed, const ParameterSpec& spec)
    : key_(RandomKey(seed).child(spec.name)),
      size_(spec.size()),
      width_(spec.width()),
      mean_(spec.initial_mean),
      spread_(spec.initial_std),
      uniform_(spec.initial_uniform) {}

void InitialValues::draw(Index row, Range columns, Real* out) const {
  const RandomKey key = key_.child(row);
  if (spread_ == 0) {
    std::fill_n(out, columns.size(), static_cast<Real>(mean_));
    return;
  }
  for (Index column = columns.begin; column < columns.end; ++column) {
    const double unit =
        uniform_ ? (2 * key.uniform(column)) - 1 : kZiggurat.normal(key.child(column));
    *out++ = static_cast<Real>(mean_ + (spread_ * unit));
  }
}

void InitialValues::read(const Index* rows, Index count, Real* out) const {
  for (Index i = 0; i < count; ++i, out += width_) {
    if (rows[i] < 0) {
      std::fill_n(out, width_, Real{0});
    } else {
      draw(rows[i], {0, width_}, out);
    }
  }
}

Array<Real> InitialValues::all() const {
  Array<Real> values(size_);
  parallel_ranges(size_, kDrawCost, [&](Range part) {
    for (Index at = part.begin; at < part.end;) {
      const Index column = at % width_;
      const Index count = std::min(width_ - column, part.end - at);
      draw(at / width_, {column, column + count}, values.data() + at);
      at += count;
    }
  });
  return values;
}

}  // namespace sampan

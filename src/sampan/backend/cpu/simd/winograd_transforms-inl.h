// The transforms of F(4, 3), at the points 0, a, -a, b, -b and infinity. Each lane
// is a channel.

// Included once for each instruction set.
#if defined(SAMPAN_WINOGRAD_TRANSFORMS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SAMPAN_WINOGRAD_TRANSFORMS_INL_H
#undef SAMPAN_WINOGRAD_TRANSFORMS_INL_H
#else
#define SAMPAN_WINOGRAD_TRANSFORMS_INL_H
#endif

#include "sampan/backend/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE::winograd {

// Points on both sides of 1 round several times less than the usual 1 and 2.
constexpr Real kA = 0.625;
constexpr Real kB = 1.5;
constexpr Real kAA = kA * kA;
constexpr Real kBB = kB * kB;
// Lagrange's denominators.
constexpr Real kAtZero = 1 / (kAA * kBB);
constexpr Real kAtA = 1 / (2 * kAA * (kAA - kBB));
constexpr Real kAtB = 1 / (2 * kBB * (kBB - kAA));

HWY_INLINE Vector plus(Vector sum, Real factor, Vector v) {
  return hn::MulAdd(splat(factor), v, sum);
}
HWY_INLINE Vector minus(Vector sum, Real factor, Vector v) {
  return hn::NegMulAdd(splat(factor), v, sum);
}

// Each transform reads in(i), and calls out(i, result).

template <class Out>
HWY_INLINE void both_signs(int point, Vector even, Real factor, Vector odd, const Out& out) {
  out(point, plus(even, factor, odd));
  out(point + 1, minus(even, factor, odd));
}

struct CellsToPoints {
  static constexpr int kFrom = 6, kTo = 6;

  template <class In, class Out>
  static HWY_INLINE void apply(const In& in, const Out& out) {
    const Vector d[] = {in(0), in(1), in(2), in(3), in(4), in(5)};
    out(0, plus(minus(d[4], kAA + kBB, d[2]), kAA * kBB, d[0]));
    both_signs(1, minus(d[4], kBB, d[2]), kA, minus(d[3], kBB, d[1]), out);
    both_signs(3, minus(d[4], kAA, d[2]), kB, minus(d[3], kAA, d[1]), out);
    out(5, plus(minus(d[5], kAA + kBB, d[3]), kAA * kBB, d[1]));
  }
};

struct PointsToResults {
  static constexpr int kFrom = 6, kTo = 4;

  template <class In, class Out>
  static HWY_INLINE void apply(const In& in, const Out& out) {
    const Vector m[] = {in(0), in(1), in(2), in(3), in(4), in(5)};
    const Vector even_a = m[1] + m[2];
    const Vector even_b = m[3] + m[4];
    const Vector odd_a = splat(kA) * (m[1] - m[2]);
    const Vector odd_b = splat(kB) * (m[3] - m[4]);
    out(0, m[0] + even_a + even_b);
    out(1, odd_a + odd_b);
    out(2, plus(splat(kAA) * even_a, kBB, even_b));
    out(3, plus(plus(m[5], kAA, odd_a), kBB, odd_b));
  }
};

// The adjoint of PointsToResults.
struct ResultsToPoints {
  static constexpr int kFrom = 4, kTo = 6;

  template <class In, class Out>
  static HWY_INLINE void apply(const In& in, const Out& out) {
    const Vector y[] = {in(0), in(1), in(2), in(3)};
    out(0, y[0]);
    both_signs(1, plus(y[0], kAA, y[2]), kA, plus(y[1], kAA, y[3]), out);
    both_signs(3, plus(y[0], kBB, y[2]), kB, plus(y[1], kBB, y[3]), out);
    out(5, y[3]);
  }
};

struct TapsToPoints {
  static constexpr int kFrom = 3, kTo = 6;

  template <class In, class Out>
  static HWY_INLINE void apply(const In& in, const Out& out) {
    const Vector g[] = {in(0), in(1), in(2)};
    out(0, splat(kAtZero) * g[0]);
    both_signs(1, splat(kAtA) * plus(g[0], kAA, g[2]), kAtA * kA, g[1], out);
    both_signs(3, splat(kAtB) * plus(g[0], kBB, g[2]), kAtB * kB, g[1], out);
    out(5, g[2]);
  }
};

// The adjoint of TapsToPoints.
struct PointsToTaps {
  static constexpr int kFrom = 6, kTo = 3;

  template <class In, class Out>
  static HWY_INLINE void apply(const In& in, const Out& out) {
    const Vector m[] = {in(0), in(1), in(2), in(3), in(4), in(5)};
    const Vector even_a = splat(kAtA) * (m[1] + m[2]);
    const Vector even_b = splat(kAtB) * (m[3] + m[4]);
    out(0, plus(even_a + even_b, kAtZero, m[0]));
    out(1, plus(splat(kAtA * kA) * (m[1] - m[2]), kAtB * kB, m[3] - m[4]));
    out(2, plus(plus(m[5], kAA, even_a), kBB, even_b));
  }
};

// Applies a transform down the columns and then along the rows. It calls read(y, x) only within
// `columns`, taking the others as zero, and then write(y, x, result).
template <class Transform, class Read, class Write>
HWY_INLINE void along_both_axes(Range columns, const Read& read, const Write& write) {
  Vector half[Transform::kTo][Transform::kFrom];
  SAMPAN_UNROLL for (int x = 0; x < Transform::kFrom; ++x) {
    if (x < columns.begin || x >= columns.end) {
      SAMPAN_UNROLL for (int y = 0; y < Transform::kTo; ++y) half[y][x] = zeros();
      continue;
    }
    Transform::apply([&](int y) SAMPAN_INLINE_LAMBDA { return read(y, x); },
                     [&](int y, Vector v) SAMPAN_INLINE_LAMBDA { half[y][x] = v; });
  }
  SAMPAN_UNROLL for (int y = 0; y < Transform::kTo; ++y) {
    Transform::apply([&](int x) SAMPAN_INLINE_LAMBDA { return half[y][x]; },
                     [&](int x, Vector v) SAMPAN_INLINE_LAMBDA { write(y, x, v); });
  }
}

}  // namespace sampan::cpu::HWY_NAMESPACE::winograd
HWY_AFTER_NAMESPACE();

#endif

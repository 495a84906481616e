// The functions of scalar.h on vectors, to a few units in the last place. NaN passes through.

// Included once for each instruction set.
#if defined(SAMPAN_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SAMPAN_MATH_INL_H
#undef SAMPAN_MATH_INL_H
#else
#define SAMPAN_MATH_INL_H
#endif

#include <array>
#include <limits>
#include <numbers>

#include "sampan/backend/cpu/simd/vectors-inl.h"
#include "sampan/backend/scalar.h"

HWY_BEFORE_NAMESPACE();
namespace sampan::cpu::HWY_NAMESPACE {

using Limits = std::numeric_limits<Real>;
constexpr bool kIsFloat = sizeof(Real) == sizeof(float);
constexpr int kFractionBits = Limits::digits - 1;
constexpr Real kExponentBias = Limits::max_exponent - 1;
// From here to twice this, consecutive numbers differ by 1.
constexpr Real kUnitSteps = Index{1} << kFractionBits;
// Adding this rounds to an integer, and leaves it in the low bits as a biased exponent.
constexpr Real kRounder = (1.5 * kUnitSteps) + kExponentBias;
// ln 2 in two parts. The first is short, so that its products with exponents are exact.
constexpr Real kLn2High = 355.0 / 512;
constexpr Real kLn2Low = -2.1219444005469058277e-4;
constexpr hn::RebindToUnsigned<Tag> kBitsTag;

// x86's maximum and minimum return their second operand if either is NaN; ARM's do not.
HWY_INLINE Vector at_least(Vector x, Real low) {
  return HWY_ARCH_X86 ? hn::Max(splat(low), x) : hn::IfThenElse(x < splat(low), splat(low), x);
}
HWY_INLINE Vector at_most(Vector x, Real high) {
  return HWY_ARCH_X86 ? hn::Min(splat(high), x) : hn::IfThenElse(x > splat(high), splat(high), x);
}
HWY_INLINE Vector clamp(Vector x, Real low, Real high) { return at_most(at_least(x, low), high); }

HWY_INLINE Vector infinite_if_nan(Vector x) {
  const Vector infinity = splat(Limits::infinity());
  return HWY_ARCH_X86 ? hn::Min(x, infinity) : hn::IfThenElse(x < infinity, x, infinity);
}

HWY_INLINE Vector indicator(hn::Mask<Tag> holds) { return hn::IfThenElseZero(holds, splat(1)); }

// The coefficients rise from the constant term. Taking them in pairs halves the chain of waits.
template <std::size_t kTerms>
HWY_INLINE Vector polynomial(Vector x, const std::array<Real, kTerms>& coefficients) {
  static_assert(kTerms % 2 == 1);
  const Vector square = x * x;
  Vector sum = splat(coefficients[kTerms - 1]);
  SAMPAN_UNROLL for (std::size_t k = kTerms - 1; k > 0; k -= 2) {
    const Vector pair = hn::MulAdd(x, splat(coefficients[k - 1]), splat(coefficients[k - 2]));
    sum = hn::MulAdd(sum, square, pair);
  }
  return sum;
}

// The same in the fewest operations, for loops that have other work to do while it waits.
template <std::size_t kTerms>
HWY_INLINE Vector horner(Vector x, const std::array<Real, kTerms>& coefficients) {
  Vector sum = splat(coefficients[kTerms - 1]);
  SAMPAN_UNROLL for (std::size_t k = kTerms - 1; k > 0; --k) {
    sum = hn::MulAdd(sum, x, splat(coefficients[k - 1]));
  }
  return sum;
}

// Of (exp(r) - 1 - r) / r^2.
constexpr auto kExpSeries = [] {
  std::array<Real, kIsFloat ? 5 : 11> series{};
  double factorial = 1;
  for (std::size_t k = 0; k < series.size(); ++k) series[k] = 1 / (factorial *= k + 2);
  return series;
}();

// Of 2 atanh(s) / s, in s^2.
constexpr auto kLogSeries = [] {
  std::array<Real, kIsFloat ? 5 : 11> series{};
  for (std::size_t k = 0; k < series.size(); ++k) series[k] = 2.0 / ((2 * k) + 1);
  return series;
}();

// 2^n, given n + kRounder.
HWY_INLINE Vector power_of_two(Vector rounded) {
  return hn::BitCast(kTag, hn::ShiftLeft<kFractionBits>(hn::BitCast(kBitsTag, rounded)));
}

// exp(x) = 2^n * (1 + excess)
struct SplitExp {
  Vector rounded;  // n + kRounder
  Vector excess;
};

HWY_INLINE SplitExp split_exp(Vector x) {
  const Vector rounded = hn::MulAdd(x, splat(std::numbers::log2e_v<Real>), splat(kRounder));
  const Vector n = rounded - splat(kRounder);
  // The float nearest to ln 2 is near enough, provided that its product is not rounded.
  const Vector r = kIsFloat && HWY_NATIVE_FMA
                       ? hn::NegMulAdd(n, splat(std::numbers::ln2_v<Real>), x)
                       : hn::NegMulAdd(n, splat(kLn2Low), hn::NegMulAdd(n, splat(kLn2High), x));
  return {rounded, hn::MulAdd(r * r, polynomial(r, kExpSeries), r)};
}

// These two need |x| <= kExpBound.
constexpr Real kExpBound = 87;

HWY_INLINE Vector bounded_exp(Vector x) {
  const SplitExp split = split_exp(x);
  const Vector scale = power_of_two(split.rounded);
  return hn::MulAdd(scale, split.excess, scale);
}

HWY_INLINE Vector bounded_expm1(Vector x) {
  const SplitExp split = split_exp(x);
  const Vector scale = power_of_two(split.rounded);
  return hn::MulAdd(scale, split.excess, scale - splat(1));
}

// For x from -kExponentBias, which gives 0, to kExponentBias. The float version is a minimax fit.
HWY_INLINE Vector bounded_exp2(Vector x) {
  const Vector rounded = x + splat(kRounder);
  const Vector r = x - (rounded - splat(kRounder));
  if constexpr (!kIsFloat) return bounded_exp(r * splat(std::numbers::ln2)) * power_of_two(rounded);
  constexpr std::array<Real, 6> kFit{
      1, 0.693146978, 0.24022242, 0.0555073375, 0.00967151667, 0.00132647387};
  return horner(r, kFit) * power_of_two(rounded);
}

// Scaling in two halves lets the result overflow and underflow as it should.
HWY_INLINE Vector exp(Vector x) {
  constexpr Real kLimit = kIsFloat ? 110 : 760;
  const SplitExp split = split_exp(clamp(x, -kLimit, kLimit));
  const Vector half = hn::MulAdd(split.rounded - splat(kRounder), splat(0.5), splat(kRounder));
  const Vector rest = split.rounded - half + splat(kRounder);
  return (split.excess + splat(1)) * power_of_two(half) * power_of_two(rest);
}

// ln(x / 2^shift) for a positive, normal, finite x. With x = 2^n * m and m near 1, the logarithm
// of m is 2 atanh((m - 1) / (m + 1)).
HWY_INLINE Vector normal_log(Vector x, Vector shift) {
  const auto bits = hn::BitCast(kBitsTag, x);
  const auto one = hn::BitCast(kBitsTag, splat(1));
  const auto lowest_m = hn::BitCast(kBitsTag, splat(std::numbers::sqrt2_v<Real> / 2));
  const auto biased = hn::ShiftRight<kFractionBits>(bits + (one - lowest_m));
  const Vector m = hn::BitCast(kTag, bits + one - hn::ShiftLeft<kFractionBits>(biased));
  const Vector n = hn::Or(hn::BitCast(kTag, biased), splat(kUnitSteps)) -
                   splat(kUnitSteps + kExponentBias) - shift;
  const Vector s = (m - splat(1)) / (m + splat(1));
  return hn::MulAdd(n, splat(kLn2High),
                    hn::MulAdd(s, polynomial(s * s, kLogSeries), n * splat(kLn2Low)));
}

HWY_INLINE Vector log(Vector x) {
  const auto tiny = x < splat(Limits::min());
  Vector y = normal_log(hn::IfThenElse(tiny, x * splat(kUnitSteps), x),
                        hn::IfThenElseZero(tiny, splat(kFractionBits)));
  y = hn::IfThenElse(x < splat(Limits::infinity()), y, x);
  y = hn::IfThenElse(x == zeros(), splat(-Limits::infinity()), y);
  return hn::IfThenElse(x < zeros(), splat(Limits::quiet_NaN()), y);
}

HWY_INLINE Vector sigmoid(Vector x) { return splat(1) / (splat(1) + exp(hn::Neg(x))); }

HWY_INLINE Vector clamped_sigmoid(Vector x) {
  const Vector e = bounded_exp(hn::Neg(clamp(x, scalar::kSigmoidLow, scalar::kSigmoidHigh)));
  return splat(1) / (splat(1) + e);
}

HWY_INLINE Vector tanh(Vector x) {
  constexpr Real kSaturated = 40;
  const Vector e = bounded_expm1(clamp(x + x, -kSaturated, kSaturated));
  return e / (e + splat(2));
}

HWY_INLINE Vector soft_relu(Vector x) {
  const Vector e = bounded_exp(clamp(x, -scalar::kSoftReluLimit, scalar::kSoftReluLimit));
  const Vector sum = e + splat(1);
  // The second term restores what rounding took from the sum.
  return normal_log(sum, zeros()) + ((e - (sum - splat(1))) / sum);
}

// The chance that a standard normal number exceeds x, for x from 0 to kGeluLimit. Its logarithm is
// a minimax fit, by which max(x, 1) times the result is off by less than 2e-7.
HWY_INLINE Vector normal_tail(Vector x) {
  constexpr std::array<Real, 7> kFit{-1,           -1.15112184,     -0.459041522,  -0.0530276573,
                                     0.0078234988, -0.000689339757, 2.38614344e-05};
  return bounded_exp2(horner(x, kFit));
}

HWY_INLINE Vector gelu(Vector x) {
  const Vector size = at_most(hn::Abs(x), scalar::kGeluLimit);
  return hn::NegMulAdd(size, normal_tail(size), at_least(x, 0));
}

HWY_INLINE Vector gelu_slope(Vector x) {
  const Vector size = at_most(hn::Abs(x), scalar::kGeluLimit);
  const Vector bell = bounded_exp2(size * size * splat(-std::numbers::log2e / 2));
  const Vector below = hn::NegMulAdd(size * splat(scalar::kNormalPeak), bell, normal_tail(size));
  return hn::IfThenElse(x < zeros(), below, splat(1) - below);
}

HWY_INLINE Vector gelu_logit(Vector x, Real cubic = scalar::kGeluCubic) {
  return x * hn::MulAdd(x * x, splat(cubic), splat(scalar::kGeluLinear));
}

HWY_INLINE Vector gated_slope(Vector logit, Vector growth) {
  return sigmoid(logit) * hn::MulAdd(growth, sigmoid(hn::Neg(logit)), splat(1));
}

// For a function that has no vector version.
HWY_INLINE Vector lane_by_lane(Real (*function)(Activation, Real), Activation activation,
                               Vector x) {
  std::array<Real, kLanes> lanes;
  store(x, lanes.data());
  for (Real& lane : lanes) lane = function(activation, lane);
  return load(lanes.data());
}

template <Activation kActivation>
HWY_INLINE Vector activate(Vector x) {
  using enum Activation;
  if constexpr (kActivation == kLinear) return x;
  if constexpr (kActivation == kSigmoid) return sigmoid(x);
  if constexpr (kActivation == kClampedSigmoid) return clamped_sigmoid(x);
  if constexpr (kActivation == kTanh) return tanh(x);
  if constexpr (kActivation == kSTanh)
    return splat(scalar::kSTanhHeight) * tanh(splat(scalar::kSTanhSlope) * x);
  if constexpr (kActivation == kRelu) return at_least(x, 0);
  if constexpr (kActivation == kBRelu) return clamp(x, 0, scalar::kBReluHigh);
  if constexpr (kActivation == kSoftRelu) return soft_relu(x);
  if constexpr (kActivation == kAbs) return hn::Abs(x);
  if constexpr (kActivation == kSquare) return x * x;
  if constexpr (kActivation == kExp) return exp(x);
  if constexpr (kActivation == kLog) return log(x);
  if constexpr (kActivation == kSqrt) return hn::Sqrt(x);
  if constexpr (kActivation == kReciprocal) return splat(1) / x;
  if constexpr (kActivation == kSoftSign) return x / (splat(1) + hn::Abs(x));
  if constexpr (kActivation == kGelu && kIsFloat) return gelu(x);
  if constexpr (kActivation == kGeluTanh)
    return at_least(x, -scalar::kGeluLimit) * sigmoid(gelu_logit(x));
  if constexpr (kActivation == kSilu) return at_least(x, -scalar::kSiluLimit) * sigmoid(x);
  return lane_by_lane(scalar::activate, kActivation, x);
}

// `v` is the activation's result, or its argument if derivative_needs_argument.
template <Activation kActivation>
HWY_INLINE Vector derivative(Vector v) {
  using enum Activation;
  if constexpr (kActivation == kLinear) return splat(1);
  if constexpr (kActivation == kSigmoid || kActivation == kClampedSigmoid)
    return v * (splat(1) - v);
  if constexpr (kActivation == kTanh) return hn::NegMulAdd(v, v, splat(1));
  if constexpr (kActivation == kSTanh) {
    return hn::NegMulAdd(splat(scalar::kSTanhSlope / scalar::kSTanhHeight) * v, v,
                         splat(scalar::kSTanhSlope * scalar::kSTanhHeight));
  }
  if constexpr (kActivation == kRelu) return indicator(v > zeros());
  if constexpr (kActivation == kBRelu)
    return indicator(hn::And(v > zeros(), v < splat(scalar::kBReluHigh)));
  if constexpr (kActivation == kSoftRelu)
    return hn::Neg(bounded_expm1(clamp(hn::Neg(v), -kExpBound, kExpBound)));
  if constexpr (kActivation == kAbs) return indicator(v > zeros()) - indicator(v < zeros());
  if constexpr (kActivation == kSquare) return v + v;
  if constexpr (kActivation == kExp) return v;
  if constexpr (kActivation == kLog) return splat(1) / v;
  if constexpr (kActivation == kSqrt) return splat(0.5) / v;
  if constexpr (kActivation == kReciprocal) return hn::Neg(v) * v;
  if constexpr (kActivation == kSoftSign)
    return splat(1) / activate<kSquare>(splat(1) + hn::Abs(v));
  if constexpr (kActivation == kGelu && kIsFloat) return gelu_slope(v);
  if constexpr (kActivation == kGeluTanh) {
    v = clamp(v, -scalar::kGeluLimit, scalar::kGeluLimit);
    return gated_slope(gelu_logit(v), gelu_logit(v, 3 * scalar::kGeluCubic));
  }
  if constexpr (kActivation == kSilu) {
    v = clamp(v, -scalar::kSiluLimit, scalar::kSiluLimit);
    return gated_slope(v, v);
  }
  return lane_by_lane(scalar::derivative, kActivation, v);
}

}  // namespace sampan::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

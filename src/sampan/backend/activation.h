#pragma once

// The element-wise functions of one argument. This file defines what every back end computes, and
// each row of its table is also an op of that name. NaN passes through all of them.

#include <array>
#include <cmath>
#include <numbers>
#include <string_view>

#include "sampan/base/types.h"

// Marks a function that the CUDA module also compiles for the device.
#ifdef __CUDACC__
#define SAMPAN_SHARED __host__ __device__
#else
#define SAMPAN_SHARED
#endif

namespace sampan {

enum class Activation : char {
  kLinear,
  kSigmoid,
  kTanh,
  kRelu,
  kAbs,
  kSquare,
  kExp,
  kLog,
  kSqrt,
  kReciprocal,
  kSoftSign,
  kErf,
  kGelu,
  kGeluTanh,
  kSilu,
  kCos,
  kFloor,
  // With the limits and constants of classic PaddlePaddle, which only its layers ask for.
  kClampedSigmoid,
  kSTanh,
  kBRelu,
  kSoftRelu,
};

struct ActivationInfo {
  Activation activation;
  std::string_view name;
  // Some finite argument makes its result or its derivative infinite.
  bool has_pole = false;
};

// In the order of the enumeration.
inline constexpr auto kActivations = std::to_array<ActivationInfo>({
    {Activation::kLinear, "identity"},   {Activation::kSigmoid, "sigmoid"},
    {Activation::kTanh, "tanh"},         {Activation::kRelu, "relu"},
    {Activation::kAbs, "abs"},           {Activation::kSquare, "square"},
    {Activation::kExp, "exp"},           {Activation::kLog, "log", true},
    {Activation::kSqrt, "sqrt", true},   {Activation::kReciprocal, "reciprocal", true},
    {Activation::kSoftSign, "softsign"}, {Activation::kErf, "erf"},
    {Activation::kGelu, "gelu"},         {Activation::kGeluTanh, "gelu_tanh"},
    {Activation::kSilu, "silu"},         {Activation::kCos, "cos"},
    {Activation::kFloor, "floor"},       {Activation::kClampedSigmoid, "clamped_sigmoid"},
    {Activation::kSTanh, "stanh"},       {Activation::kBRelu, "brelu"},
    {Activation::kSoftRelu, "softrelu"},
});

constexpr const ActivationInfo& info_of(Activation activation) {
  return kActivations[static_cast<int>(activation)];
}

// The other derivatives are computed from the result, so that the argument need not be kept.
constexpr bool derivative_needs_argument(Activation activation) {
  return activation == Activation::kAbs || activation == Activation::kSquare ||
         activation == Activation::kLog || activation == Activation::kSoftSign ||
         activation == Activation::kErf || activation == Activation::kGelu ||
         activation == Activation::kGeluTanh || activation == Activation::kSilu ||
         activation == Activation::kCos;
}

namespace scalar {

constexpr Real kSigmoidLow = -40;
constexpr Real kSigmoidHigh = 13;
constexpr Real kSoftReluLimit = 40;
constexpr Real kBReluHigh = 24;
constexpr Real kSTanhHeight = 1.7159;
constexpr Real kSTanhSlope = 2.0 / 3;
constexpr Real kErfSlope = 2 * std::numbers::inv_sqrtpi;
constexpr Real kHalfRoot2 = std::numbers::sqrt2 / 2;
constexpr Real kNormalPeak = std::numbers::inv_sqrtpi / std::numbers::sqrt2;
// The tanh form of GELU is x * sigmoid(kGeluLinear * x + kGeluCubic * x^3).
constexpr Real kGeluLinear = 2 * std::numbers::inv_sqrtpi * std::numbers::sqrt2;
constexpr Real kGeluCubic = 0.044715 * kGeluLinear;
// Beyond these a gate is fully open or shut. Limiting its argument avoids zero times infinity.
constexpr Real kGeluLimit = 13;
constexpr Real kSiluLimit = 100;

constexpr Real at_least(Real x, Real low) { return x < low ? low : x; }
constexpr Real at_most(Real x, Real high) { return x > high ? high : x; }
constexpr Real clamp(Real x, Real low, Real high) { return at_most(at_least(x, low), high); }
constexpr Real indicator(bool holds) { return holds ? 1 : 0; }

SAMPAN_SHARED inline Real sigmoid(Real x) { return 1 / (1 + std::exp(-x)); }
SAMPAN_SHARED inline Real normal_cdf(Real x) { return std::erfc(-x * kHalfRoot2) / 2; }
constexpr Real gelu_logit(Real x) { return x * (kGeluLinear + (kGeluCubic * x * x)); }

// The derivative of x * sigmoid(logit), given x times the logit's own derivative.
SAMPAN_SHARED inline Real gated_slope(Real logit, Real growth) {
  return sigmoid(logit) * (1 + (growth * sigmoid(-logit)));
}

SAMPAN_SHARED inline Real activate(Activation activation, Real x) {
  switch (activation) {
    case Activation::kLinear:
      return x;
    case Activation::kSigmoid:
      return sigmoid(x);
    case Activation::kTanh:
      return std::tanh(x);
    case Activation::kRelu:
      return at_least(x, 0);
    case Activation::kAbs:
      return std::abs(x);
    case Activation::kSquare:
      return x * x;
    case Activation::kExp:
      return std::exp(x);
    case Activation::kLog:
      return std::log(x);
    case Activation::kSqrt:
      return std::sqrt(x);
    case Activation::kReciprocal:
      return 1 / x;
    case Activation::kSoftSign:
      return x / (1 + std::abs(x));
    case Activation::kErf:
      return std::erf(x);
    case Activation::kGelu:
      return at_least(x, -kGeluLimit) * normal_cdf(x);
    case Activation::kGeluTanh:
      return at_least(x, -kGeluLimit) * sigmoid(gelu_logit(x));
    case Activation::kSilu:
      return at_least(x, -kSiluLimit) * sigmoid(x);
    case Activation::kCos:
      return std::cos(x);
    case Activation::kFloor:
      return std::floor(x);
    case Activation::kClampedSigmoid:
      return sigmoid(clamp(x, kSigmoidLow, kSigmoidHigh));
    case Activation::kSTanh:
      return kSTanhHeight * std::tanh(kSTanhSlope * x);
    case Activation::kBRelu:
      return clamp(x, 0, kBReluHigh);
    case Activation::kSoftRelu:
      return std::log1p(std::exp(clamp(x, -kSoftReluLimit, kSoftReluLimit)));
  }
  return x;
}

// `v` is the activation's result, or its argument if derivative_needs_argument.
SAMPAN_SHARED inline Real derivative(Activation activation, Real v) {
  switch (activation) {
    case Activation::kLinear:
      return 1;
    case Activation::kSigmoid:
    case Activation::kClampedSigmoid:
      return v * (1 - v);
    case Activation::kTanh:
      return 1 - (v * v);
    case Activation::kRelu:
      return indicator(v > 0);
    case Activation::kAbs:
      return indicator(v > 0) - indicator(v < 0);
    case Activation::kSquare:
      return 2 * v;
    case Activation::kExp:
      return v;
    case Activation::kLog:
      return 1 / v;
    case Activation::kSqrt:
      return Real{0.5} / v;
    case Activation::kReciprocal:
      return -v * v;
    case Activation::kSoftSign:
      return 1 / ((1 + std::abs(v)) * (1 + std::abs(v)));
    case Activation::kErf:
      return kErfSlope * std::exp(-v * v);
    case Activation::kGelu:
      v = clamp(v, -kGeluLimit, kGeluLimit);
      return normal_cdf(v) + (v * kNormalPeak * std::exp(-v * v / 2));
    case Activation::kGeluTanh:
      v = clamp(v, -kGeluLimit, kGeluLimit);
      return gated_slope(gelu_logit(v), v * (kGeluLinear + (3 * kGeluCubic * v * v)));
    case Activation::kSilu:
      v = clamp(v, -kSiluLimit, kSiluLimit);
      return gated_slope(v, v);
    case Activation::kCos:
      return -std::sin(v);
    case Activation::kFloor:
      return 0;
    case Activation::kSTanh:
      return (kSTanhSlope * kSTanhHeight) - (kSTanhSlope / kSTanhHeight * v * v);
    case Activation::kBRelu:
      return indicator(v > 0 && v < kBReluHigh);
    case Activation::kSoftRelu:
      return -std::expm1(-v);
  }
  return 1;
}

}  // namespace scalar
}  // namespace sampan

#pragma once

// The arithmetic of single elements. It defines what the kernels of every back end compute.

#include <cmath>
#include <cstdint>

#include "sampan/backend/elementwise.h"
#include "sampan/base/random.h"

// Marks a function that the CUDA module also compiles for the device.
#ifdef __CUDACC__
#define SAMPAN_SHARED __host__ __device__
#else
#define SAMPAN_SHARED
#endif

namespace sampan::scalar {

constexpr Real kSigmoidLow = -40;
constexpr Real kSigmoidHigh = 13;
constexpr Real kSoftReluLimit = 40;
constexpr Real kBReluHigh = 24;
constexpr Real kSTanhHeight = 1.7159;
constexpr Real kSTanhSlope = 2.0 / 3;
constexpr Real kSoftmaxFloor = -64;

// NaN passes through these three.
constexpr Real at_least(Real x, Real low) { return x < low ? low : x; }
constexpr Real at_most(Real x, Real high) { return x > high ? high : x; }
constexpr Real clamp(Real x, Real low, Real high) { return at_most(at_least(x, low), high); }

constexpr Real indicator(bool holds) { return holds ? 1 : 0; }

SAMPAN_SHARED inline Real activate(Activation activation, Real x) {
  switch (activation) {
    case Activation::kLinear:
      return x;
    case Activation::kSigmoid:
      return 1 / (1 + std::exp(-clamp(x, kSigmoidLow, kSigmoidHigh)));
    case Activation::kTanh:
      return std::tanh(x);
    case Activation::kSTanh:
      return kSTanhHeight * std::tanh(kSTanhSlope * x);
    case Activation::kRelu:
      return at_least(x, 0);
    case Activation::kBRelu:
      return clamp(x, 0, kBReluHigh);
    case Activation::kSoftRelu:
      return std::log1p(std::exp(clamp(x, -kSoftReluLimit, kSoftReluLimit)));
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
  }
  return x;
}

// `v` is the activation's result, or its argument if derivative_needs_argument.
SAMPAN_SHARED inline Real derivative(Activation activation, Real v) {
  switch (activation) {
    case Activation::kLinear:
      return 1;
    case Activation::kSigmoid:
      return v * (1 - v);
    case Activation::kTanh:
      return 1 - (v * v);
    case Activation::kSTanh:
      return (kSTanhSlope * kSTanhHeight) - (kSTanhSlope / kSTanhHeight * v * v);
    case Activation::kRelu:
      return indicator(v > 0);
    case Activation::kBRelu:
      return indicator(v > 0 && v < kBReluHigh);
    case Activation::kSoftRelu:
      return -std::expm1(-v);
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
  }
  return 1;
}

SAMPAN_SHARED inline Real execute(const Instruction& instruction, Real a, Real b, Real c) {
  switch (instruction.opcode) {
    case Opcode::kCopy:
      return a;
    case Opcode::kFill:
      return instruction.alpha;
    case Opcode::kAdd:
      return a + b;
    case Opcode::kSubtract:
      return a - b;
    case Opcode::kMultiply:
      return a * b;
    case Opcode::kDivide:
      return a / b;
    case Opcode::kDivideOrZero:
      return b == 0 ? 0 : a / b;
    case Opcode::kPower:
      return std::pow(a, b);
    case Opcode::kAffine:
      return (instruction.alpha * a) + instruction.beta;
    case Opcode::kClamp:
      return clamp(a, instruction.alpha, instruction.beta);
    case Opcode::kWithin:
      return indicator(instruction.alpha <= a && a <= instruction.beta);
    case Opcode::kLess:
      return indicator(a < b);
    case Opcode::kSelect:
      return a != 0 ? b : c;
    case Opcode::kActivate:
      return activate(instruction.activation, a);
    case Opcode::kActivationGradient:
      return a * derivative(instruction.activation, b);
  }
  return a;
}

// Whether `candidate` replaces `best` in a search for the first maximum, where a NaN wins.
SAMPAN_SHARED inline bool beats(Real candidate, Real best) {
  return !std::isnan(best) && !(candidate <= best);
}

// Dropout's draws are a hash of 32-bit words, which vector units compute quickly. The multipliers
// are those of MurmurHash3's finaliser.
constexpr std::uint32_t kHashFirst = 0x85ebca6b;
constexpr std::uint32_t kHashSecond = 0xc2b2ae35;
constexpr std::uint32_t kHashStep = 0x9e3779b9;

// Uniform on [0, 2^31).
constexpr std::uint32_t dropout_draw(RandomKey key, Index column) {
  std::uint32_t z =
      (static_cast<std::uint32_t>(column) * kHashStep) + static_cast<std::uint32_t>(key.bits());
  z = ((z ^ (z >> 16)) * kHashFirst) + static_cast<std::uint32_t>(key.bits() >> 32);
  z = (z ^ (z >> 13)) * kHashSecond;
  return (z ^ (z >> 16)) >> 1;
}

// An element is dropped if its draw is at most this.
constexpr std::int32_t dropout_threshold(Real rate) {
  return static_cast<std::int32_t>(static_cast<Index>(static_cast<double>(rate) * 0x1p31) - 1);
}

}  // namespace sampan::scalar

#pragma once

// The arithmetic of single elements. It defines what the kernels of every back end compute.

#include <cmath>
#include <cstdint>

#include "sampan/backend/elementwise.h"
#include "sampan/base/random.h"

namespace sampan::scalar {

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
    case Opcode::kEqual:
      return indicator(a == b);
    case Opcode::kMaximum:
      return a > b || std::isnan(a) ? a : b;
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

// 1 if a column comes before the label's, by falling score and then by number. NaN for a NaN.
SAMPAN_SHARED inline Real outranks(Real score, Index column, Real of_label, Index label) {
  if (std::isnan(score)) return score;
  return indicator(score > of_label || (score == of_label && column < label));
}

// From the sum of those.
SAMPAN_SHARED inline Real missed(double better, Index top_k) {
  if (std::isnan(better)) return static_cast<Real>(better);
  return indicator(better >= static_cast<double>(top_k));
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

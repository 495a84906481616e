#pragma once

#include <span>
#include <vector>

#include "sampan/base/types.h"

namespace sampan {

// Sigmoid clamps its argument to [-40, 13] and SoftRelu to [-40, 40]. NaN passes through all.
enum class Activation : char {
  kLinear,
  kSigmoid,
  kTanh,
  kSTanh,
  kRelu,
  kBRelu,
  kSoftRelu,
  kAbs,
  kSquare,
  kExp,
  kLog,
  kSqrt,
  kReciprocal,
  kSoftSign,
};

// Whether the derivative is computed from the activation's argument rather than from its result.
constexpr bool derivative_needs_argument(Activation activation) {
  return activation == Activation::kAbs || activation == Activation::kSquare ||
         activation == Activation::kLog || activation == Activation::kSoftSign;
}

enum class Opcode : char {
  kCopy,                // a
  kFill,                // alpha
  kAdd,                 // a + b
  kSubtract,            // a - b
  kMultiply,            // a * b
  kDivide,              // a / b
  kDivideOrZero,        // b == 0 ? 0 : a / b
  kPower,               // pow(a, b)
  kAffine,              // alpha * a + beta
  kClamp,               // a limited to [alpha, beta]; NaN stays NaN
  kWithin,              // alpha <= a <= beta ? 1 : 0
  kLess,                // a < b ? 1 : 0
  kSelect,              // a != 0 ? b : c
  kActivate,            // activation(a)
  kActivationGradient,  // a * activation'; b is its result, or see derivative_needs_argument
};

// Registers 0 .. inputs - 1 hold the inputs; instruction k defines register inputs + k.
struct Instruction {
  Opcode opcode = Opcode::kCopy;
  int a = -1;
  int b = -1;
  int c = -1;
  Activation activation = Activation::kLinear;
  Real alpha = 0;
  Real beta = 0;
};

// An element-wise program, run tile by tile so that its intermediate values stay in cache.
struct ElementwiseProgram {
  static constexpr int kMaxRegisters = 32;

  int inputs = 0;
  std::vector<Instruction> code;
  std::vector<int> outputs;  // distinct registers, each defined by an instruction
};

// How an input is spread over the [rows][width] result.
enum class Broadcast : char {
  kFull,       // [rows][width]
  kPerColumn,  // [width], the same for every row
  kPerRow,     // [rows], the same for every column
  kScalar,
};

struct Operand {
  const Real* data = nullptr;
  Broadcast broadcast = Broadcast::kFull;
};

struct ElementwiseKernels {
  // Outputs are [rows][width]. One may be the very memory of a kFull input, provided that no
  // instruction after the one that defines it reads that input.
  void (*run)(const ElementwiseProgram& program, std::span<const Operand> inputs,
              std::span<Real* const> outputs, Index rows, Index width);
  // The largest magnitude, or infinity if any item is NaN or infinite. 0 if there are none.
  Real (*largest_magnitude)(const Real* items, Index count);
};

}  // namespace sampan

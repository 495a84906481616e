#pragma once

#include <span>
#include <vector>

#include "sampan/backend/activation.h"

namespace sampan {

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
  kEqual,               // a == b ? 1 : 0
  kMaximum,             // the larger of a and b, or NaN if either is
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

// How an input is broadcast over the [rows][width] result.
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

#pragma once

#include <array>
#include <span>

#include "sampan/backend/cuda/kernels/launch.h"

namespace sampan::cuda {

// An element-wise program in a form that travels with a launch.
class DeviceProgram {
 public:
  static constexpr int kRegisters = ElementwiseProgram::kMaxRegisters;

  DeviceProgram() = default;
  DeviceProgram(const ElementwiseProgram& program, std::span<const Operand> inputs)
      : inputs_(program.inputs), count_(static_cast<int>(program.code.size())) {
    expect(inputs_ + count_ <= kRegisters, "an expression fits its registers");
    for (std::size_t k = 0; k < inputs.size(); ++k) broadcasts_[k] = inputs[k].broadcast;
    const auto narrow = [](auto number) { return static_cast<std::int8_t>(number); };
    for (int k = 0; k < count_; ++k) {
      const Instruction& code = program.code[k];
      steps_[k] = {code.opcode, code.activation, narrow(code.a), narrow(code.b), narrow(code.c),
                   -1,          code.alpha,      code.beta};
    }
    for (std::size_t k = 0; k < program.outputs.size(); ++k)
      steps_[program.outputs[k] - inputs_].output = narrow(k);
  }

  bool operator==(const DeviceProgram& other) const {
    return inputs_ == other.inputs_ && count_ == other.count_ && broadcasts_ == other.broadcasts_ &&
           std::equal(steps_.begin(), steps_.begin() + count_, other.steps_.begin());
  }

  constexpr int inputs() const { return inputs_; }

  // Where an input has its number for that row and column.
  constexpr Index place(int input, Index row, Index column, Index width) const {
    const Broadcast broadcast = broadcasts_[input];
    if (broadcast == Broadcast::kFull) return (row * width) + column;
    if (broadcast == Broadcast::kScalar) return 0;
    return broadcast == Broadcast::kPerRow ? row : column;
  }

  // Takes load(input) for every input, and then calls store(output, number).
  template <class Load, class Store>
  SAMPAN_SHARED void run(const Load& load, const Store& store) const {
    std::array<Real, kRegisters> values;
    // Four at a time, so that they wait for memory together.
    for (int k = 0; k < inputs_; k += 4) {
      const auto next = [&](int i) { return k + i < inputs_ ? load(k + i) : 0; };
      const std::array<Real, 4> loaded{next(0), next(1), next(2), next(3)};
      for (int i = 0; i < 4; ++i) values[k + i] = loaded[i];
    }
    const auto read = [&](int number) { return number < 0 ? 0 : values[number]; };
    for (int k = 0; k < count_; ++k) {
      const Step step = steps_[k];
      const Instruction code{step.opcode, -1, -1, -1, step.activation, step.alpha, step.beta};
      const Real result = scalar::execute(code, read(step.a), read(step.b), read(step.c));
      values[inputs_ + k] = result;
      if (step.output >= 0) store(step.output, result);
    }
  }

 private:
  struct alignas(16) Step {
    Opcode opcode;
    Activation activation;
    std::int8_t a;
    std::int8_t b;
    std::int8_t c;
    std::int8_t output;  // or -1
    Real alpha;
    Real beta;

    bool operator==(const Step& other) const {
      const auto fields = [](const Step& s) {
        return std::tuple(s.opcode, s.activation, s.a, s.b, s.c, s.output, s.alpha, s.beta,
                          std::signbit(s.alpha), std::signbit(s.beta));
      };
      return fields(*this) == fields(other);
    }
  };

  int inputs_ = 0;
  int count_ = 0;
  std::array<Broadcast, kRegisters> broadcasts_{};
  std::array<Step, kRegisters> steps_{};
};

}  // namespace sampan::cuda

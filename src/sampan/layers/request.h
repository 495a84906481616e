#pragma once

#include <compare>
#include <set>
#include <string>
#include <vector>

namespace sampan {

enum class Mode : char { kTrain, kTest };

// What a run computes. Only the layers that this needs are run, and only their data is read.
struct Request {
  Mode mode = Mode::kTest;
  // Full names. A layer of a step gives its rows of all steps, as if the step returned it.
  std::vector<std::string> outputs;
  // Also compute what the description's evaluators read.
  bool evaluators = false;
  // Allow a backward pass.
  bool gradients = false;
  // Forward recurrent layers outside groups start from the state that the batch brings, if it does,
  // and give their last: see Run::last_state.
  bool carries_state = false;
  // The outputs whose sum the backward pass differentiates.
  std::vector<std::string> costs;
  // Parameters that get no gradient, and moving statistics that are used rather than measured.
  std::set<std::string> frozen;

  auto operator<=>(const Request&) const = default;
};

// The parts of a layer's result; `T` is a way to refer to a value. Any may be absent.
template <class T>
struct LayerParts {
  T value;
  T ids;
  T prob;
};

}  // namespace sampan

#pragma once

#include <span>

#include "sampan/base/types.h"

namespace sampan::ops {

struct Edits {
  Index substitutions = 0;
  Index deletions = 0;
  Index insertions = 0;

  Index total() const { return substitutions + deletions + insertions; }
};

// The fewest edits that turn `truth` into `found`.
Edits edits_between(std::span<const Index> truth, std::span<const Index> found);

}  // namespace sampan::ops

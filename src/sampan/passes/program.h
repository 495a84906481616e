#pragma once

#include <memory>
#include <vector>

#include "sampan/graph/graph.h"

// The order in which a graph's nodes run. All numbers are nodes or values of that graph.

namespace sampan {

struct Loop;

// One node, run on all steps at once or on the enclosing loop's step; or one loop.
struct Stage {
  int node = kNone;
  std::unique_ptr<Loop> loop;
  bool beside_previous = false;  // a static loop that may run at the same time as those before it
  int chain = 0;                 // if it begins a chain, the number of stages in that
  bool backwards = false;        // that chain takes the last rows first
  std::vector<int> donors;       // see Call::donors
  std::vector<int> releases;     // values whose data nothing reads afterwards
  // In a static loop: Call::zero_inputs at its first step, and Call::unread_outputs at its last.
  unsigned zero_at_first = 0;
  unsigned unread_at_last = 0;
  bool idle_at_last = false;  // none of its outputs is read then
};

using Block = std::vector<Stage>;

struct Loop {
  enum class Style : char {
    kStatic,  // shapes are known beforehand: buffers are allocated once, and shards run in parallel
    kStep,    // each step has values of its own, which are joined afterwards
    kSearch,  // a driver decides the steps
  };

  Style style = Style::kStep;
  int domain = kNone;
  bool backward = false;
  std::vector<int> nodes;  // all that are inside, at any depth; rising
  std::vector<int> memories;
  int driver = kNone;
  Block body;

  std::vector<int> imports;  // read inside, made outside
  std::vector<int> exports;  // made inside, read outside
  // Level-0 values of a static loop that only their own step, or the next, reads.
  std::vector<int> short_lived;
};

struct Program {
  Block forward;
  Block backward;
};

}  // namespace sampan

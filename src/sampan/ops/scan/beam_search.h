#pragma once

#include <vector>

#include "sampan/graph/graph.h"

namespace sampan::ops {

struct BeamSettings {
  Index bos_id = 0;
  Index eos_id = 0;
  Index beam_size = 1;
  Index max_length = 1;
  Index results = 1;
  // Finished hypotheses are ranked by their log probability over length to this power.
  double length_penalty = 0;
};

// The step of a search, in a domain whose slots are the live hypotheses.
struct BeamStep {
  struct Memory {
    Var value;
    Var source;
    Var boot;  // of the enclosing domain
  };

  Var token;  // the one chosen last
  std::vector<Memory> memories;
  Var probabilities;
  std::vector<Var> extras;  // to be returned for every token
};

struct BeamResults {
  Var tokens;             // nested: sample, result, token
  Var log_probabilities;  // of each token
  Var scores;             // a sequence for each sample, with a row for each result
  // Nested like the tokens. Where the step gave sequences: result, token, row.
  std::vector<Var> extras;
};

// A new domain inside that of `samples`, and its plan.
int add_search(Var samples);
// `step.token` and the memories' values are given values of that domain.
BeamResults beam_search(Var samples, const BeamStep& step, const BeamSettings& settings);

}  // namespace sampan::ops

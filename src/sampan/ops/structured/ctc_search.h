#pragma once

#include <functional>
#include <vector>

#include "sampan/base/types.h"

// CTC prefix beam search: the likeliest label sequences, each summed over its alignments.

namespace sampan::ops {

struct Transcript {
  std::vector<Index> labels;
  double score = 0;
};

struct PrefixSearch {
  Index blank = 0;
  Index beam_size = 1;
  Index results = 1;
  // What each label adds to the score. With `extend`, the most that it can return.
  double bonus = 0;

  // A language model; optional. Prefix 0 is empty, and call number n makes prefix n from an earlier
  // one and a label. Both return what is added to the score.
  std::function<double(Index prefix, Index label)> extend;
  std::function<double(Index prefix)> finish;
  // Called for each frame; it may throw. Optional.
  std::function<void()> poll;
};

// `probabilities` is [frames][classes], all finite and not negative. The best comes first, and
// impossible sequences are left out.
std::vector<Transcript> search_prefixes(const Real* probabilities, Index frames, Index classes,
                                        const PrefixSearch& search);

}  // namespace sampan::ops

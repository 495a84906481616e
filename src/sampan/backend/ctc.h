#pragma once

#include <span>

#include "sampan/backend/rows.h"

namespace sampan {

struct CtcBatch {
  Segments frames;
  Segments transcripts;
  const Index* labels = nullptr;  // none is the blank
  Index classes = 0;
  Index blank = 0;
  bool takes_logits = false;
  bool norm_by_times = false;
  const Real* x = nullptr;  // [frames][classes]

  std::span<const Index> labels_of(Index sample) const {
    return {labels + transcripts.starts[sample], labels + transcripts.starts[sample + 1]};
  }

  // Each label needs a frame, and so does a blank between equal neighbours.
  bool can_align(Index sample) const {
    const std::span<const Index> own = labels_of(sample);
    Index needed = std::ssize(own);
    for (std::size_t i = 1; i < own.size(); ++i) needed += own[i] == own[i - 1] ? 1 : 0;
    return frames[sample].size() >= needed;
  }
};

struct CtcKernels {
  // Parallel. `gradients` is null or like x, for the gradient of each sample's cost. A sample that
  // cannot be aligned gets zeros, and one with a negative probability costs NaN.
  void (*cost)(const CtcBatch& batch, Real* costs, Real* gradients);
};

}  // namespace sampan

#pragma once

#include <span>
#include <vector>

#include "sampan/ops/scan/beam_search.h"

namespace sampan::ops {

// A token at the end of a hypothesis.
struct Extension {
  Index parent = -1;  // among the search's kept extensions
  Index token = 0;
  Index length = 0;
  Index slot = 0;  // of the parent, in the step that gave this token
  double log_probability = 0;
  double score = 0;
};

// One sample's hypotheses, as indices of the extensions that all samples keep together.
class Beam {
 public:
  Beam(const BeamSettings& settings, std::vector<Extension>& kept)
      : settings_(&settings), kept_(&kept) {}

  // -1 is the empty hypothesis. None is left when the search has ended.
  const std::vector<Index>& live() const { return live_; }
  // Takes the best extensions of each live hypothesis, and reorders them.
  void advance(std::span<Extension> candidates);
  // Best first.
  std::vector<Index> results();
  double final_score(Index hypothesis) const;

 private:
  bool is_over();
  void keep_best_done(Index count);

  const BeamSettings* settings_;
  std::vector<Extension>* kept_;
  std::vector<Index> live_{-1};
  std::vector<Index> done_;
  double lowest_done_ = 0;
};

}  // namespace sampan::ops

#pragma once

#include "sampan/backend/rows.h"

namespace sampan {

constexpr Index kCrfStartRow = 0, kCrfEndRow = 1, kCrfTransitionRow = 2;
// In a best path, these fill a sample from the step at which its search failed.
constexpr Index kNoPath = -1, kInfinitePath = -2;

// Scores, labels and paths are indexed by the samples' starts.
struct CrfBatch {
  Segments samples;
  Index tags = 0;
  const Real* scores = nullptr;   // [rows][tags]
  const Real* weights = nullptr;  // [2 + tags][tags]: first tags, last tags, transitions
  // Both [rows][tags]. `cost` fills them with whatever its back end's `gradient` needs.
  Real* filtered = nullptr;
  Real* predicted = nullptr;
};

// The caller has checked the labels. An empty sample costs 0.
struct CrfKernels {
  void (*cost)(const CrfBatch& batch, const Index* labels, Real* costs);  // parallel
  void (*gradient)(const CrfBatch& batch, const Index* labels, const Real* d_costs, Real* d_scores,
                   Real* d_weights);  // parallel
  // `allowed` is null or [tags][tags], with 0 for a forbidden transition.
  void (*best_path)(const CrfBatch& batch, const Index* allowed, Index* path);
};

}  // namespace sampan

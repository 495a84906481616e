#include "sampan/backend/cpu/viterbi.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace sampan::cpu {
namespace {

constexpr Real kForbidden = -std::numeric_limits<Real>::infinity();
// Rows of transitions are padded to whole blocks, which compilers turn into vector code.
constexpr Index kBlock = 8;

Index padded(Index tags) { return divide_up(tags, kBlock) * kBlock; }

// best[j] = the largest of before[i] + transitions[i][j]
void best_arrivals(const Real* before, const Real* transitions, Index tags, Real* best) {
  const Index stride = padded(tags);
  for (Index first = 0; first < tags; first += kBlock) {
    std::array<Real, kBlock> block;
    block.fill(kForbidden);
    for (Index i = 0; i < tags; ++i) {
      const Real* row = transitions + (i * stride) + first;
      for (Index j = 0; j < kBlock; ++j) block[j] = std::max(block[j], before[i] + row[j]);
    }
    std::copy_n(block.begin(), std::min(kBlock, tags - first), best + first);
  }
}

// For each step and tag, the score of the best path to it, less the step's best, which keeps long
// sequences precise. Sets the path's last tag, or else marks the step that failed and is false.
bool search(const Backend& backend, const CrfBatch& batch, const Real* transitions, Range rows,
            Real* best, Index* path) {
  const Index tags = batch.tags;
  std::copy_n(batch.weights + (kCrfStartRow * tags), tags, best);
  for (Index r = rows.begin; r < rows.end; ++r, best += tags) {
    if (r > rows.begin) best_arrivals(best - tags, transitions, tags, best);
    for (Index j = 0; j < tags; ++j) best[j] += batch.scores[(r * tags) + j];
    if (r == rows.end - 1) {
      for (Index j = 0; j < tags; ++j) best[j] += batch.weights[(kCrfEndRow * tags) + j];
    }
    Real top = 0;
    backend.rows->row_maxima(best, 1, tags, &top, path + r);
    if (!std::isfinite(top)) {
      std::fill(path + r, path + rows.end, top == kForbidden ? kNoPath : kInfinitePath);
      return false;
    }
    for (Index j = 0; j < tags; ++j) best[j] -= top;
  }
  return true;
}

void trace_back(const Real* transitions, Index tags, Index steps, const Real* best, Index* path) {
  const Index stride = padded(tags);
  for (Index t = steps - 2; t >= 0; --t) {
    Real top = kForbidden;
    Index argmax = 0;
    for (Index i = 0; i < tags; ++i) {
      const Real score = best[(t * tags) + i] + transitions[(i * stride) + path[t + 1]];
      argmax = score > top ? i : argmax;
      top = std::max(top, score);
    }
    path[t] = argmax;
  }
}

}  // namespace

void viterbi(const CpuBackend& backend, const CrfBatch& batch, const Index* allowed, Index* path) {
  const Index tags = batch.tags;
  std::vector<Real> transitions(tags * padded(tags), kForbidden);
  for (Index i = 0; i < tags; ++i) {
    for (Index j = 0; j < tags; ++j) {
      if (allowed != nullptr && allowed[(i * tags) + j] == 0) continue;
      transitions[(i * padded(tags)) + j] = batch.weights[((kCrfTransitionRow + i) * tags) + j];
    }
  }
  std::vector<Real> best;
  for (Index sample = 0; sample < batch.samples.count; ++sample) {
    const Range rows = batch.samples[sample];
    if (rows.empty()) continue;
    best.resize(rows.size() * tags);
    if (search(backend, batch, transitions.data(), rows, best.data(), path)) {
      trace_back(transitions.data(), tags, rows.size(), best.data(), path + rows.begin);
    }
  }
}

}  // namespace sampan::cpu

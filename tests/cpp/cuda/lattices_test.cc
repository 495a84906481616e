// The CPU's side lists every path.

#include <cmath>

#include "rig.h"
#include "sampan/backend/crf.h"
#include "sampan/backend/ctc.h"

namespace sampan::test {
namespace {

using Path = std::vector<Index>;

std::vector<Path> all_paths(Index steps, Index tags) {
  std::vector<Path> paths{{}};
  for (Index t = 0; t < steps; ++t) {
    std::vector<Path> longer;
    for (const Path& path : paths) {
      for (Index tag = 0; tag < tags; ++tag) longer.emplace_back(path).push_back(tag);
    }
    paths = std::move(longer);
  }
  return paths;
}

// Adds `share` to the gradient of each number in the path's score, and returns that score.
double visit_path(const CrfBatch& batch, Index first, const Path& path, double share,
                  Real* d_scores, Real* d_weights) {
  double score = 0;
  const auto take = [&](const Real* numbers, Real* gradients, Index row, Index tag) {
    score += numbers[(row * batch.tags) + tag];
    gradients[(row * batch.tags) + tag] += static_cast<Real>(share);
  };
  for (Index t = 0; t < std::ssize(path); ++t) {
    take(batch.scores, d_scores, first + t, path[t]);
    take(batch.weights, d_weights, t == 0 ? 0 : 2 + path[t - 1], path[t]);
  }
  take(batch.weights, d_weights, 1, path.back());
  return score;
}

bool is_permitted(const Path& path, const Index* allowed, Index tags) {
  return std::ranges::adjacent_find(
             path, [&](Index a, Index b) { return allowed[(a * tags) + b] == 0; }) == path.end();
}

TEST_CASE("CRF") {
  constexpr Index kTags = 3, kRows = 12, kSamples = 5;
  for (const double range : {1, 60}) {
    compare_sides(text("scores up to ", range), [&](Side& side) {
      CrfBatch batch{side.segments(2, {4, 0, 1, 2, 3}), kTags,
                     side.random(kRows * kTags, -range, range),
                     side.random((2 + kTags) * kTags, -range, range)};
      const Index* const labels = side.random_ids(kRows, 0, kTags);
      const Index* const allowed = side.ids({0, 1, 1, 1, 0, 1, 1, 1, 0});
      Index* const best = side.random_ids(kRows, 0, kTags);
      const Real* const d_costs = side.random(kSamples);
      Real* const costs = side.random(kSamples);
      Real* const d_scores = side.random(kRows * kTags);
      Real* const d_weights = side.random((2 + kTags) * kTags);
      if (side.on_gpu()) {
        const CrfKernels& kernels = *side.backend().crf;
        // Each back end keeps something else, so these arrays are not compared.
        Side apart(true);
        batch.filtered = apart.random(kRows * kTags);
        batch.predicted = apart.random(kRows * kTags);
        kernels.cost(batch, labels, costs);
        kernels.gradient(batch, labels, d_costs, d_scores, d_weights);
        kernels.best_path(batch, std::vector<Index>(kTags * kTags).data(), best);
        CHECK(best[2] >= 0);
        CHECK(best[3] == kNoPath);
        kernels.best_path(batch, nullptr, best);
        CHECK(*std::min_element(best, best + kRows) >= 0);
        kernels.best_path(batch, allowed, best);
        return;
      }
      std::fill(d_scores + (2 * kTags), d_scores + (kRows * kTags), 0);
      std::fill_n(d_weights, (2 + kTags) * kTags, 0);
      std::fill_n(costs, kSamples, 0);
      for (Index s = 0; s < kSamples; ++s) {
        const Range rows{batch.samples.starts[s], batch.samples.starts[s + 1]};
        if (rows.empty()) continue;
        const auto visit = [&](const Path& path, double share) {
          return visit_path(batch, rows.begin, path, share, d_scores, d_weights);
        };
        const std::vector<Path> paths = all_paths(rows.size(), kTags);
        double total = 0, top = -kInfinity;
        for (const Path& path : paths) {
          total += std::exp(visit(path, 0));
          if (!is_permitted(path, allowed, kTags) || visit(path, 0) <= top) continue;
          top = visit(path, 0);
          std::ranges::copy(path, best + rows.begin);
        }
        for (const Path& path : paths) visit(path, d_costs[s] * std::exp(visit(path, 0)) / total);
        costs[s] = static_cast<Real>(std::log(total) -
                                     visit({labels + rows.begin, labels + rows.end}, -d_costs[s]));
      }
    });
  }
}

void reference_ctc(const CtcBatch& batch, Index sample, Real* costs, Real* gradients) {
  const Index first = batch.frames.starts[sample] * batch.classes;
  const Index frames = batch.frames.starts[sample + 1] - batch.frames.starts[sample];
  const Path labels(batch.labels + batch.transcripts.starts[sample],
                    batch.labels + batch.transcripts.starts[sample + 1]);
  std::vector<Real> p(batch.x + first, batch.x + first + (frames * batch.classes));
  if (batch.takes_logits)
    cpu_backend().rows->softmax(p.data(), frames, batch.classes, kNoSoftmaxFloor, p.data());
  double total = 0;
  std::vector<double> shares(p.size());
  for (const Path& path : all_paths(frames, batch.classes)) {
    Path spelt = path;
    spelt.erase(std::unique(spelt.begin(), spelt.end()), spelt.end());
    std::erase(spelt, batch.blank);
    if (spelt != labels) continue;
    double product = 1;
    for (Index t = 0; t < frames; ++t) product *= p[(t * batch.classes) + path[t]];
    for (Index t = 0; t < frames; ++t) shares[(t * batch.classes) + path[t]] += product;
    total += product;
  }
  costs[sample] = total > 0 ? static_cast<Real>(-std::log(total)) : 0;
  for (Index i = 0; i < std::ssize(p); ++i) {
    const double slope =
        batch.takes_logits ? p[i] - (shares[i] / total) : -shares[i] / total / p[i];
    gradients[first + i] =
        total > 0 ? static_cast<Real>(slope / static_cast<double>(batch.norm_by_times ? frames : 1))
                  : 0;
  }
}

TEST_CASE("CTC") {
  constexpr Index kClasses = 3, kFrames = 18, kSamples = 7;
  for (int choice = 0; choice < 4; ++choice) {
    compare_sides(text("CTC ", choice), [&](Side& side) {
      // Repeats, no labels, no frames, too few frames and just enough.
      const CtcBatch batch{side.segments(1, {5, 2, 0, 2, 3, 4, 1}),
                           side.segments(1, {3, 0, 1, 2, 2, 3, 1}),
                           side.ids({9, 0, 0, 2, 2, 2, 2, 0, 0, 2, 0, 2, 0}),
                           kClasses,
                           1,
                           choice % 2 == 0,
                           choice >= 2,
                           side.random(kFrames * kClasses, 0.05, 2)};
      Real* const costs = side.random(2 * kSamples);
      Real* const gradients = side.random(kFrames * kClasses);
      if (side.on_gpu()) {
        module().backend.ctc->cost(batch, costs, gradients);
        return module().backend.ctc->cost(batch, costs + kSamples, nullptr);
      }
      for (Index s = 0; s < kSamples; ++s) reference_ctc(batch, s, costs, gradients);
      std::copy_n(costs, kSamples, costs + kSamples);
    });
  }
}

TEST_CASE("CTC of impossible labels and of a negative probability") {
  compare_sides("CTC", [](Side& side) {
    const CtcBatch batch{side.segments(0, {1, 1}),
                         side.segments(0, {1, 1}),
                         side.ids({1, 1}),
                         2,
                         0,
                         false,
                         false,
                         side.array({1, 0, -0.5, 0.5})};
    Real* const costs =
        side.array(side.on_gpu() ? std::vector<Real>(2) : std::vector{kInfinity, kNaN});
    if (side.on_gpu()) module().backend.ctc->cost(batch, costs, nullptr);
  });
}

}  // namespace
}  // namespace sampan::test

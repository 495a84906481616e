#include "sampan/ops/scan/beam.h"

#include <algorithm>
#include <cmath>

namespace sampan::ops {

void Beam::advance(std::span<Extension> candidates) {
  std::stable_sort(candidates.begin(), candidates.end(),
                   [](const Extension& a, const Extension& b) { return a.score > b.score; });
  live_.clear();
  for (const Extension& candidate : candidates) {
    if (std::isinf(candidate.score) && candidate.score < 0) break;
    const bool ends =
        candidate.token == settings_->eos_id || candidate.length >= settings_->max_length;
    if (!ends && std::ssize(live_) == settings_->beam_size) continue;
    (ends ? done_ : live_).push_back(std::ssize(*kept_));
    kept_->push_back(candidate);
  }
  if (!live_.empty() && is_over()) live_.clear();
}

bool Beam::is_over() {
  const auto score = [&](Index hypothesis) { return (*kept_)[hypothesis].score; };
  if (settings_->length_penalty != 0) {
    keep_best_done(settings_->beam_size);
    return std::ssize(done_) == settings_->beam_size &&
           final_score(done_.back()) >= final_score(live_.front());
  }
  // The original's rule, which results depend on: the bound never rises again.
  std::erase_if(done_, [&](Index hypothesis) { return score(hypothesis) < score(live_.back()); });
  for (const Index hypothesis : done_) lowest_done_ = std::min(lowest_done_, score(hypothesis));
  return std::ssize(done_) >= settings_->beam_size && lowest_done_ >= score(live_.front());
}

void Beam::keep_best_done(Index count) {
  std::stable_sort(done_.begin(), done_.end(),
                   [&](Index a, Index b) { return final_score(a) > final_score(b); });
  if (std::ssize(done_) > count) done_.resize(count);
}

std::vector<Index> Beam::results() {
  keep_best_done(settings_->results);
  return done_;
}

double Beam::final_score(Index hypothesis) const {
  const Extension& last = (*kept_)[hypothesis];
  return last.score / std::pow(static_cast<double>(last.length), settings_->length_penalty);
}

}  // namespace sampan::ops

#include "sampan/ops/structured/ctc_search.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <unordered_map>

namespace sampan::ops {
namespace {

constexpr double kNever = -std::numeric_limits<double>::infinity();
constexpr Index kAbsent = -1;

double log_sum(double a, double b) {
  if (a < b) std::swap(a, b);
  return b == kNever ? a : a + std::log1p(std::exp(b - a));
}

// A node of the tree of all label sequences that were considered.
struct Prefix {
  Index parent = kAbsent;
  Index label = kAbsent;
  double added_score = 0;  // by the language model and the bonus
  Index place = kAbsent;   // in the beam
};

// A prefix, and the log-probabilities of its alignments by how they end.
struct Candidate {
  Index prefix = 0;
  double in_blank = kNever;
  double in_label = kNever;
  double total = kNever;
  double score = kNever;
};

bool better(const Candidate& a, const Candidate& b) {
  return a.score != b.score ? a.score > b.score : a.prefix < b.prefix;
}

class Searcher {
 public:
  Searcher(const PrefixSearch& search, Index classes)
      : search_(search), classes_(classes), logs_(classes) {}

  void advance(const Real* probabilities) {
    for (Index c = 0; c < classes_; ++c) logs_[c] = std::log(static_cast<double>(probabilities[c]));
    next_.clear();
    for (const Candidate& old : beam_) keep(old);
    choose_labels();
    for (const Candidate& old : beam_) extend(old);

    for (const Candidate& old : beam_) prefixes_[old.prefix].place = kAbsent;
    std::sort_heap(next_.begin(), next_.end(), better);
    beam_.swap(next_);
    for (Index i = 0; i < std::ssize(beam_); ++i) prefixes_[beam_[i].prefix].place = i;
  }

  std::vector<Transcript> finish() {
    if (search_.finish) {
      for (Candidate& candidate : beam_) candidate.score += search_.finish(candidate.prefix);
      std::erase_if(beam_, [](const Candidate& candidate) { return !(candidate.score > kNever); });
      std::sort(beam_.begin(), beam_.end(), better);
    }
    std::vector<Transcript> results(std::min(search_.results, std::ssize(beam_)));
    for (std::size_t i = 0; i < results.size(); ++i) {
      std::vector<Index>& labels = results[i].labels;
      for (Index p = beam_[i].prefix; p != 0; p = prefixes_[p].parent) {
        labels.push_back(prefixes_[p].label);
      }
      std::reverse(labels.begin(), labels.end());
      results[i].score = beam_[i].score;
    }
    return results;
  }

 private:
  // What a candidate has to beat. next_ is a heap with the worst on top.
  double bar() const { return std::ssize(next_) < search_.beam_size ? kNever : next_[0].score; }

  void offer(Index prefix, double in_blank, double in_label) {
    const double total = log_sum(in_blank, in_label);
    const double score = total + prefixes_[prefix].added_score;
    if (!(score > bar())) return;
    if (std::ssize(next_) == search_.beam_size) {
      std::pop_heap(next_.begin(), next_.end(), better);
      next_.pop_back();
    }
    next_.push_back({prefix, in_blank, in_label, total, score});
    std::push_heap(next_.begin(), next_.end(), better);
  }

  // Of the alignments that add `label` to a candidate in this frame. A repeat needs a blank first.
  double log_of_adding(const Candidate& old, Index label) const {
    return (prefixes_[old.prefix].label == label ? old.in_blank : old.total) + logs_[label];
  }

  void keep(const Candidate& old) {
    const Prefix& prefix = prefixes_[old.prefix];
    double in_label = kNever;
    if (prefix.parent != kAbsent) {
      in_label = old.in_label + logs_[prefix.label];
      const Index place = prefixes_[prefix.parent].place;
      if (place != kAbsent) in_label = log_sum(in_label, log_of_adding(beam_[place], prefix.label));
    }
    offer(old.prefix, old.total + logs_[search_.blank], in_label);
  }

  bool has_a_chance(const Candidate& old, Index label) const {
    return old.score + logs_[label] + search_.bonus > bar();
  }

  // Those that could extend the best candidate, likeliest first.
  void choose_labels() {
    labels_.clear();
    for (Index c = 0; c < classes_ && !beam_.empty(); ++c) {
      if (c != search_.blank && has_a_chance(beam_[0], c)) labels_.push_back(c);
    }
    std::stable_sort(labels_.begin(), labels_.end(),
                     [&](Index a, Index b) { return logs_[a] > logs_[b]; });
  }

  void extend(const Candidate& old) {
    for (const Index label : labels_) {
      if (!has_a_chance(old, label)) return;
      const Index child = child_of(old.prefix, label);
      // One that is in the beam has had these alignments from keep().
      if (prefixes_[child].place == kAbsent) offer(child, kNever, log_of_adding(old, label));
    }
  }

  Index child_of(Index parent, Index label) {
    const auto [entry, is_new] =
        children_.try_emplace((parent * classes_) + label, std::ssize(prefixes_));
    if (is_new) {
      const double added = search_.extend ? search_.extend(parent, label) : search_.bonus;
      prefixes_.push_back({parent, label, prefixes_[parent].added_score + added});
    }
    return entry->second;
  }

  const PrefixSearch& search_;
  Index classes_;
  std::vector<double> logs_;
  std::vector<Index> labels_;
  std::vector<Prefix> prefixes_{{.place = 0}};
  std::unordered_map<Index, Index> children_;
  std::vector<Candidate> beam_{{.in_blank = 0, .total = 0, .score = 0}};  // best first
  std::vector<Candidate> next_;
};

}  // namespace

std::vector<Transcript> search_prefixes(const Real* probabilities, Index frames, Index classes,
                                        const PrefixSearch& search) {
  Searcher searcher(search, classes);
  for (Index t = 0; t < frames; ++t) {
    if (search.poll) search.poll();
    searcher.advance(probabilities + (t * classes));
  }
  return searcher.finish();
}

}  // namespace sampan::ops

#include "sampan/runtime/profile.h"

#include <algorithm>
#include <utility>

namespace sampan {
namespace {

Profile*& recorded() {
  thread_local Profile* profile = nullptr;
  return profile;
}

}  // namespace

Profile::Recording::Recording(Profile& profile) : outer_(std::exchange(recorded(), &profile)) {}

Profile::Recording::~Recording() { recorded() = outer_; }

Profile* Profile::current() { return recorded(); }

void Profile::add(const Graph& graph, const Node& node, double seconds) {
  Seconds& layer = layers_[graph.title(node.layer)];
  (node.backward ? layer.backward : layer.forward) += seconds;
  note_memory();
}

void Profile::note_memory() { peak_bytes_ = std::max(peak_bytes_, memory_statistics().live_bytes); }

}  // namespace sampan

#include "sampan/runtime/profile.h"

#include <algorithm>
#include <utility>

#include "sampan/backend/accelerator.h"
#include "sampan/graph/op.h"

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

void Profile::add_host_op(const Graph& graph, const Node& node) {
  host_ops_[graph.title(node.layer)].emplace(node.op->name());
}

void Profile::note_memory() {
  peak_bytes_ = std::max(peak_bytes_, memory_statistics().live_bytes + live_gpu_bytes());
}

}  // namespace sampan

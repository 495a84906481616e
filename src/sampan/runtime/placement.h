#pragma once

#include <set>
#include <string>
#include <vector>

#include "sampan/graph/graph.h"
#include "sampan/layers/description.h"

namespace sampan {

// The layers whose `device` is -1, and the parameters that no other layer uses.
struct HostLayers {
  static HostLayers of(const Description& description);

  std::set<std::string> titles;
  std::set<std::string> parameters;
};

// What stays on the host when a graph runs on a GPU.
class Placement {
 public:
  // `layers` is optional.
  Placement(const Graph& graph, const HostLayers* layers);

  bool runs_on_host(int node) const { return host_nodes_[node]; }
  // Whether no GPU needs the value, if it comes from outside or from an op on the host.
  bool stays_on_host(int value) const { return host_values_[value]; }
  // Whether GPUs that each take some of a batch's samples give what one would.
  bool can_share_batches() const { return can_share_batches_; }

 private:
  std::vector<bool> host_nodes_;
  std::vector<bool> host_values_;
  bool can_share_batches_ = true;
};

}  // namespace sampan

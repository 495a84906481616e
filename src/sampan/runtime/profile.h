#pragma once

#include <chrono>
#include <map>
#include <set>
#include <string>

#include "sampan/graph/graph.h"

namespace sampan {

// The time that runs spend in each layer, and the most memory that the engine holds meanwhile.
class Profile {
 public:
  struct Seconds {
    double forward = 0;
    double backward = 0;
  };

  // While one lives, the runs that its thread starts are recorded.
  class Recording {
   public:
    explicit Recording(Profile& profile);
    ~Recording();
    Recording(const Recording&) = delete;
    Recording& operator=(const Recording&) = delete;

   private:
    Profile* outer_;
  };

  // Null unless this thread is recording.
  static Profile* current();
  static double now() {
    return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch())
        .count();
  }

  void add(const Graph& graph, const Node& node, double seconds);
  void add_host_op(const Graph& graph, const Node& node);
  void note_memory();

  // By the layer's title. Fused ops count for the layer that keeps the node.
  const std::map<std::string, Seconds>& layers() const { return layers_; }
  // In a GPU's runs, the names of the ops that the CPU ran, by the layer's title.
  const std::map<std::string, std::set<std::string>>& host_ops() const { return host_ops_; }
  // As seen after each op.
  Index peak_bytes() const { return peak_bytes_; }

 private:
  std::map<std::string, Seconds> layers_;
  std::map<std::string, std::set<std::string>> host_ops_;
  Index peak_bytes_ = 0;
};

}  // namespace sampan
